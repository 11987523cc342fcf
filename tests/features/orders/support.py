from corral.testing import Call
from tests.support.server import Session, wait_for

ASK = Call("ask_user", {"question": "Which one?"})


class Order:
    def __init__(self, corral, agent=None, **fields):
        if "session_id" not in fields:
            fields = {"agent": (agent or corral.agent()).id, "environment_id": corral.environment().id} | fields
        made = corral.http.post("/v1/work_orders", json=fields).raise_for_status().json()
        assert made["status"] == "running"
        self.corral, self.id, self.session = corral, made["id"], Session(corral, made["session_id"])

    def get(self):
        return self.corral.http.get(f"/v1/work_orders/{self.id}").raise_for_status().json()

    def settled(self):
        return wait_for(lambda: (order := self.get())["status"] != "running" and order, 60)

    def events(self, kind):
        query = {"include": "corral", "types[]": kind}
        return self.corral.http.get(f"{self.session.path}/events", params=query).json()["data"]

    def file(self, name):
        found = self.corral.http.get(f"{self.session.path}/tree/content", params={"path": f"/workspace/{name}"})
        return found.text if found.is_success else None
