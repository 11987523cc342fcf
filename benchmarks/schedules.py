"""1,000 schedules that are due in the same minute, on a scripted model: each must start exactly one session."""

import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from statistics import median

from benchmarks._process import serving
from corral.testing import ScriptedProvider

SCHEDULES = 1000
TIME_TO_CREATE = timedelta(seconds=30)


def everything(server, path, **filters):
    page = {}
    while True:
        found = server.http.get(path, params={"limit": 1000, **filters, **page}).raise_for_status().json()
        yield from found["data"]
        if not found["next_page"]:
            return
        page = {"page": found["next_page"]}


def main():
    with ScriptedProvider() as provider, serving(provider.config()) as server:
        slot = (datetime.now(UTC) + TIME_TO_CREATE + timedelta(minutes=1)).replace(second=0, microsecond=0)
        deployment = {
            "name": "due together",
            "agent": server.post("/v1/agents", name="a", model="scripted")["id"],
            "environment_id": server.post("/v1/environments", name="e")["id"],
            "initial_events": [{"type": "user.message", "content": [{"type": "text", "text": "Go."}]}],
            "schedule": {"type": "cron", "expression": f"{slot.minute} {slot.hour} * * *", "timezone": "UTC"},
        }
        made = [server.post("/v1/deployments", **deployment)["id"] for _ in range(SCHEDULES)]
        assert datetime.now(UTC) < slot, "creating the schedules took until after their slot"
        time.sleep((slot - datetime.now(UTC)).total_seconds() + 1)
        while server.http.get("/v1/server").json()["busy"]:
            time.sleep(0.5)
        sessions, runs = list(everything(server, "/v1/sessions")), list(everything(server, "/v1/deployment_runs"))
        answered, resident = len(provider.requests), server.resident_mib()

    def delays(field):
        return [(datetime.fromisoformat(session[field]) - slot).total_seconds() for session in sessions]

    started = delays("created_at")
    print(f"{SCHEDULES} schedules: {len(runs)} runs, {len(sessions)} sessions, {answered} model requests")
    print(f"started {median(started):.1f} s after the slot at the median, and the last after {max(started):.1f} s")
    print(f"all idle after {max(delays('updated_at')):.1f} s, with {resident:.0f} MiB resident")
    return any(Counter(each["deployment_id"] for each in found) != Counter(made) for found in (sessions, runs))


if __name__ == "__main__":
    sys.exit(main())
