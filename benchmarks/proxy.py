"""What the egress proxy costs a sandbox on its longest path: TLS ended, a secret swapped, the reply scrubbed.

The same client runs directly on the host and in a sandbox, against a loopback site in this process.
"""

import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from benchmarks._process import serving
from corral.testing import Call, ScriptedProvider
from tests.support.server import NO_REGISTRIES, TOOLSET
from tests.support.sites import Site, egress_config

MOST_ADDED_MS, MOST_EXTRA_MIB = 1.5, 50
PIECE, PIECES = bytes(1 << 20), 1 << 10

CLIENT = """
import http.client, os, statistics, sys, time
mode, port = sys.argv[1], int(sys.argv[2])
link = http.client.HTTPSConnection("127.0.0.1", 3128 if "https_proxy" in os.environ else port)
if "https_proxy" in os.environ:
    link.set_tunnel("127.0.0.1", port)
def ask(method, path, body=None):
    start = time.perf_counter()
    link.request(method, path, body, {"Authorization": "Bearer " + os.environ["TOKEN"]})
    reply = link.getresponse()
    size = sum(map(len, iter(lambda: reply.read(1 << 20), b"")))
    assert reply.status == 200 and size == int(reply.headers["content-length"]), reply.reason
    return time.perf_counter() - start
if mode == "latency":
    print(1000 * statistics.median(ask("GET", "/") for _ in range(2000)))
else:
    print(1024 / (ask("GET", "/big") if mode == "down" else ask("PUT", "/", [bytes(1 << 20)] * 1024)))
"""


def answer(http):
    if http.path == "/big":
        http.begin(content_length=len(PIECE) * PIECES)
        for _ in range(PIECES):
            http.wfile.write(PIECE)
    else:
        received = sum(map(len, http.pieces()))
        whole = received == (len(PIECE) * PIECES if http.command == "PUT" else 0)
        http.reply(b"ok", 200 if whole and http.headers["authorization"] == "Bearer real-secret" else 400)


class Sandboxed:
    def __init__(self, server, provider, port):
        self._server, self._provider, self._port = server, provider, port
        limited = {"type": "limited", "allowed_hosts": ["127.0.0.1"]}
        auth = {"type": "environment_variable", "secret_name": "TOKEN", "secret_value": "real-secret"}
        vault = server.post("/v1/vaults", display_name="vault")["id"]
        server.post(f"/v1/vaults/{vault}/credentials", auth=auth | {"networking": limited})
        environment = server.post("/v1/environments", name="e", config={"type": "cloud", "networking": limited})["id"]
        agent = server.post("/v1/agents", name="a", model="scripted", tools=[TOOLSET])["id"]
        session = server.post("/v1/sessions", agent=agent, environment_id=environment, vault_ids=[vault])
        self._path = f"/v1/sessions/{session['id']}/events"

    def measure(self, mode):
        command = shlex.join(["python3", "-c", CLIENT, mode, str(self._port)])
        replies = iter([Call("bash", {"command": command}), "Done."])
        self._provider.script = lambda request: next(replies)
        with self._server.http.stream("GET", f"{self._path}/stream") as stream:
            self._server.post(
                self._path, events=[{"type": "user.message", "content": [{"type": "text", "text": "Go"}]}]
            )
            next(line for line in stream.iter_lines() if line == "event: session.status_idle")
        events = self._server.http.get(self._path, params={"limit": 100}).json()["data"]
        return float([event for event in events if event["type"] == "agent.tool_result"][-1]["content"][0]["text"])


def main():
    with tempfile.TemporaryDirectory() as scratch, ScriptedProvider() as provider, Site(answer) as site:
        site.reads_bodies, home = False, Path(scratch)
        with serving(f"{provider.config()}\n{egress_config(home)}{NO_REGISTRIES}") as server:
            sandbox = Sandboxed(server, provider, site.port)
            host = {"TOKEN": "real-secret", "SSL_CERT_FILE": str(home / "ca.pem")}
            direct = [sys.executable, "-c", CLIENT, "latency", str(site.port)]
            rounds = [(float(subprocess.check_output(direct, env=host)), sandbox.measure("latency")) for _ in range(3)]
            floor, proxied = map(min, zip(*rounds, strict=True))

            sizes, done = [server.resident_mib()], threading.Event()

            def watch():
                while not done.wait(0.02):
                    sizes.append(server.resident_mib())

            (watcher := threading.Thread(target=watch, daemon=True)).start()
            down, up = sandbox.measure("down"), sandbox.measure("up")
            done.set()
            watcher.join()
    added, extra = proxied - floor, max(sizes) - sizes[0]
    print(f"a kept-alive request: {floor:.2f} ms direct, {proxied:.2f} ms from a sandbox")
    print(f"1 GiB: {down:.0f} MiB/s down, {up:.0f} MiB/s up")
    print(f"adds {added:.2f} ms to a request; streams 1 GiB each way in {extra:.1f} MiB extra")
    return added > MOST_ADDED_MS or extra > MOST_EXTRA_MIB


if __name__ == "__main__":
    sys.exit(main())
