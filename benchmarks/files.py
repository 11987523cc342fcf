"""The server's extra memory while a file of the largest size is uploaded, mounted, made an output and downloaded."""

import re
import sys
import tempfile
import time
from pathlib import Path

from benchmarks._process import serving
from corral.domain.resources.files import LARGEST_FILE
from corral.testing import ScriptedProvider
from tests.support.server import TOOLSET, bash

TARGET_MIB = 50
COPY = "cp /mnt/session/uploads/big /mnt/session/outputs/ && printf x | dd of=/mnt/session/outputs/big conv=notrunc"


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def round_trip(server, agent_id, environment_id, size):
    """Seconds for the upload, the turn and the download."""
    times = [time.perf_counter()]
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        upload = server.http.post("/v1/files", files={"file": ("big", file)}).raise_for_status().json()
    times.append(time.perf_counter())
    resources = [{"type": "file", "file_id": upload["id"], "mount_path": "big"}]
    session = server.post("/v1/sessions", agent=agent_id, environment_id=environment_id, resources=resources)["id"]
    with server.http.stream("GET", f"/v1/sessions/{session}/events/stream") as stream:
        message = {"type": "user.message", "content": [{"type": "text", "text": "Go."}]}
        server.post(f"/v1/sessions/{session}/events", events=[message])
        next(line for line in stream.iter_lines() if line == "event: session.status_idle")
    times.append(time.perf_counter())
    (output,) = (
        f for f in server.http.get("/v1/files", params={"scope_id": session}).json()["data"] if f["downloadable"]
    )
    with server.http.stream("GET", f"/v1/files/{output['id']}/content") as reply:
        assert sum(map(len, reply.iter_bytes())) == size
    return [after - before for before, after in zip(times, [*times[1:], time.perf_counter()], strict=True)]


def main():
    with ScriptedProvider() as model, serving(model.config()) as server:
        model.script = lambda request: "Done." if request.results else bash(COPY)
        agent = server.post("/v1/agents", name="copier", model="scripted", tools=[TOOLSET])["id"]
        environment = server.post("/v1/environments", name="files")["id"]
        round_trip(server, agent, environment, 1)
        before = peak_mib(server.pid)
        seconds = round_trip(server, agent, environment, LARGEST_FILE)
        extra = peak_mib(server.pid) - before
    print("{} MiB: upload {:.1f} s, turn {:.1f} s, download {:.1f} s".format(LARGEST_FILE >> 20, *seconds))
    print(f"{extra:.0f} MiB of extra memory (target: under {TARGET_MIB})")
    return extra >= TARGET_MIB


if __name__ == "__main__":
    sys.exit(main())
