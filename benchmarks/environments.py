"""What cached pip, npm and apt packages add to a session's first tool call, on a scripted model."""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks._process import serving
from corral.testing import Call, ScriptedProvider, plan
from tests.support.registries import Mirror

MOST_ADDED_MS = 100
ROUNDS = 25
PACKAGES = {"pip": ["leaf"], "npm": ["twig"], "apt": ["greeter"]}


def first_result_ms(server, agent_id, environment_id, command):
    path = "/v1/sessions/" + server.post("/v1/sessions", agent=agent_id, environment_id=environment_id)["id"]
    message = {"type": "text", "text": plan(Call("bash", {"command": command}), "Done.")}
    with server.http.stream("GET", path + "/events/stream") as stream:
        start, lines = time.perf_counter(), stream.iter_lines()
        server.post(path + "/events", events=[{"type": "user.message", "content": [message]}])
        next(line for line in lines if line == "event: agent.tool_result")
        elapsed = time.perf_counter() - start
        assert '"is_error":false' in (result := next(line for line in lines if line.startswith("data:"))), result
        next(line for line in lines if line == "event: session.status_idle")
    server.http.delete(path).raise_for_status()
    return elapsed * 1000


def main():
    with tempfile.TemporaryDirectory() as scratch, Mirror(Path(scratch)) as mirror, ScriptedProvider() as provider:
        mirror.add_wheel("leaf")
        mirror.add_tarball("twig")
        mirror.add_deb("greeter", {"usr/bin/greet": "#!/bin/sh\n"})
        mirror.sign()
        environ = mirror.environ(os.environ)
        os.environ.clear()
        os.environ.update(environ)
        with serving(provider.config() + mirror.config()) as server:
            agent = server.post("/v1/agents", name="a", model="scripted", tools=[{"type": "agent_toolset_20260401"}])

            def timer(command, **config):
                environment = server.post("/v1/environments", name="e", config={"type": "cloud", **config})
                return lambda: first_result_ms(server, agent["id"], environment["id"], command)

            bare = timer("hash ls cat sh", networking={"type": "limited"})
            full = timer("hash leaf twig greet", packages=PACKAGES)
            print(f"first call with a build of three tiny packages: {full() / 1000:.1f} s")
            without, cached = map(median, zip(*((bare(), full()) for _ in range(ROUNDS)), strict=True))
    print(
        f"first call: {without:.0f} ms bare, {cached:.0f} ms with cached packages; they add {cached - without:.0f} ms"
    )
    return cached - without > MOST_ADDED_MS


if __name__ == "__main__":
    sys.exit(main())
