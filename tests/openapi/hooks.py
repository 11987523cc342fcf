"""Puts the ids of real things into generated requests, which would otherwise get no further than a 404."""

import os
import re
import time
import uuid
import zlib
from functools import cached_property

import httpx2
import schemathesis

from corral.testing import Call, plan

KEY = os.environ["CORRAL_API_KEY"]
SKILL = b"---\nname: greet\ndescription: Greets.\n---\nSay hello."
ENDINGS = ("/archive", "/revoke", "/cancel", "/stop", "/rewind")

http = httpx2.Client(base_url=os.environ["CORRAL_URL"], headers={"x-api-key": KEY}, timeout=30)


def post(path, /, files=None, **body):
    response = http.post(f"/v1/{path}", files=files, json=None if files else body)
    assert response.is_success, response.text
    return response.json()


def first(path):
    return http.get(f"/v1/{path}").json()["data"][0]["id"]


def made(path, **body):
    return cached_property(lambda stock: post(path, **body)["id"])


class Stock:
    """One of each thing, under the name that the API has for its id. Each is made when it is first wanted."""

    model = "scripted"
    agent_id = made("agents", name="agent", model=model, tools=[{"type": "agent_toolset_20260401"}])
    environment_id = made("environments", name="cloud")
    self_hosted_id = made("environments", name="workers", config={"type": "self_hosted"})
    file_id = made("files", files={"file": ("notes.txt", b"Notes.")})
    skill_id = made("skills", files={"files[]": ("greet/SKILL.md", SKILL)})
    vault_id = made("vaults", display_name="vault")
    memory_store_id = made("memory_stores", name="store")
    key_id = made("keys")
    endpoint_id = made("webhook_endpoints", url="https://hooks.invalid/", events=["vault.archived"])

    def _session(self, environment_id, **more):
        return post("sessions", agent=self.agent_id, environment_id=environment_id, **more)["id"]

    @cached_property
    def session_id(self):
        text = plan(Call("bash", {"command": "echo hello | tee hello.txt"}))
        message = {"type": "user.message", "content": [{"type": "text", "text": text}]}
        session_id = self._session(self.environment_id, initial_events=[message])
        while http.get(f"/v1/sessions/{session_id}").json()["status"] != "idle":
            time.sleep(0.02)
        assert http.get(f"/v1/sessions/{session_id}/tree/content?path=/workspace/hello.txt").text == "hello\n"
        return session_id

    @cached_property
    def archived_session_id(self):
        return post(f"sessions/{self._session(self.environment_id)}/archive")["id"]

    @cached_property
    def archived_thread_id(self):
        return first(f"sessions/{self.archived_session_id}/threads")

    @cached_property
    def thread_id(self):
        return first(f"sessions/{self.session_id}/threads")

    @cached_property
    def event_id(self):
        return first(f"sessions/{self.session_id}/events?types[]=user.message")

    @cached_property
    def pin_id(self):
        return post(f"sessions/{self.session_id}/pins", text="Be brief.")["id"]

    @cached_property
    def resource_id(self):
        return post(f"sessions/{self.session_id}/resources", type="file", file_id=self.file_id, mount_path="notes")[
            "id"
        ]

    @cached_property
    def credential_id(self):
        auth = {"type": "static_bearer", "mcp_server_url": "https://mcp.invalid/", "token": "a-secret-token"}
        return post(f"vaults/{self.vault_id}/credentials", auth=auth)["id"]

    @cached_property
    def memory_id(self):
        return post(f"memory_stores/{self.memory_store_id}/memories", path="/notes.md", content="Notes.")["id"]

    @cached_property
    def version_id(self):
        return first(f"memory_stores/{self.memory_store_id}/memory_versions?memory_id={self.memory_id}")

    @cached_property
    def version(self):
        return first(f"skills/{self.skill_id}/versions")

    @cached_property
    def environment_key(self):
        return post(f"environments/{self.self_hosted_id}/keys")["key"]

    @cached_property
    def work_id(self):
        return self._session(self.self_hosted_id)

    @cached_property
    def order_id(self):
        return post("work_orders", agent=self.agent_id, environment_id=self.environment_id, objective="Rest.")["id"]

    @cached_property
    def deployment_id(self):
        message = {"type": "user.message", "content": [{"type": "text", "text": "Hello."}]}
        place = {"agent": self.agent_id, "environment_id": self.environment_id}
        return post("deployments", name="deployment", initial_events=[message], **place)["id"]

    @cached_property
    def run_id(self):
        return post(f"deployments/{self.deployment_id}/run")["id"]

    @cached_property
    def dream_id(self):
        store = {"type": "memory_store", "memory_store_id": self.memory_store_id}
        sessions = {"type": "sessions", "session_ids": [self.session_id]}
        return post("dreams", model=self.model, inputs=[store, sessions])["id"]

    @cached_property
    def schedule_id(self):
        schedule = {"type": "cron", "expression": "0 3 * * *", "timezone": "UTC"}
        return post("dream_schedules", model=self.model, memory_store_id=self.memory_store_id, schedule=schedule)["id"]


stock = Stock()

_ALIASES = {
    **dict.fromkeys(("at", "before_event_id", "event_ids"), "event_id"),
    "agent": "agent_id",
    "store_id": "memory_store_id",
    "session_ids": "session_id",
    "vault_ids": "vault_id",
}


def aliases_for(path):
    if "/work" in path.removeprefix("/v1/work_orders") or "}/keys" in path:
        return {"environment_id": "self_hosted_id"}
    return _ALIASES


def with_real_ids(value, aliases, name=""):
    """One id in eight is left as it was generated."""
    if isinstance(value, dict):
        is_agent = name == "agent"
        return {k: with_real_ids(v, aliases, "agent_id" if is_agent and k == "id" else k) for k, v in value.items()}
    if isinstance(value, list):
        return [with_real_ids(item, aliases, name) for item in value]
    name = aliases.get(name, name)
    if isinstance(value, str) and not name.startswith("_") and name in vars(Stock):
        return value if zlib.crc32(ascii(value).encode()) % 8 == 3 else real(name)
    return value


def real(name):
    try:
        return getattr(stock, name)
    except AssertionError:  # A generated request has spoilt something that this one is made from.
        vars(stock).clear()
        return getattr(stock, name)


@schemathesis.hook
def before_call(context, case, kwargs):
    is_for_workers = case.path.endswith(("/work", "/poll", "/ack", "/heartbeat"))
    case.headers["x-api-key"] = real("environment_key") if is_for_workers else KEY
    if case.headers.get("Idempotency-Key"):  # Generated ones repeat, and each repeat would be a 400.
        case.headers["Idempotency-Key"] += uuid.uuid4().hex
    if case.path.endswith("/shell"):  # A real one would stay open.
        case.path_parameters = {"session_id": "sesn_missing"}
    elif case.path.endswith("/stream"):  # Only the stream of an archived session ends.
        case.path_parameters = {name: real(f"archived_{name}") for name in re.findall(r"{(\w+)}", case.path)}
    else:
        aliases = aliases_for(case.path)
        case.path_parameters = with_real_ids(dict(case.path_parameters), aliases)
        case.query = with_real_ids(dict(case.query), aliases)
        case.body = with_real_ids(case.body, aliases)


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code == 200 and (case.method == "DELETE" or case.path.endswith(ENDINGS)):
        vars(stock).clear()
