"""A cluster of real processes on loopback, which looks to a test like one `Corral`."""

import base64
import os
import signal
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import httpx2

from corral import server, settings
from tests.support.forks import fork
from tests.support.postgres import free_port
from tests.support.server import Corral, wait_for

SHARED = {
    "CORRAL_SEALING_KEY": base64.b64encode(bytes(range(32))).decode(),
    "CORRAL_CLUSTER_TOKEN": "shared-by-the-nodes",
}


def _serve(config, folder, role, port):
    log = folder.with_suffix(".log").open("ab")
    os.dup2(log.fileno(), sys.stderr.fileno())
    server.serve(settings.load(config), data=folder, host="127.0.0.1", port=port, role=role)


class Node:
    def __init__(self, cluster, role, number, port):
        self.cluster, self.role, self.port = cluster, role, port
        self.data, self.url = cluster.home / f"{role}{number}", f"http://127.0.0.1:{port}"
        self.process = None

    def launch(self):
        config = self.cluster.home / "corral.toml"
        self.process = fork(self.cluster.environ, _serve, config, self.data, self.role, self.port)

    def start(self):
        self.launch()
        wait_for(self.is_up, 60)

    def is_up(self):
        assert self.process.is_alive(), self.log()
        with suppress(httpx2.TransportError):
            return self.cluster.http.get(f"{self.url}/healthz").is_success

    def log(self):
        return path.read_text() if (path := self.data.with_suffix(".log")).exists() else ""

    def signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()

    def stop(self):
        if self.process.is_alive():
            self.signal(signal.SIGCONT)
            self.process.terminate()
        self.process.join(40)
        if self.process.is_alive():
            self.kill()
            raise AssertionError(f"{self.data.name} did not stop\n{self.log()}")


class Cluster(Corral):
    """Clients reach the first `api` node. `blobs` is an S3 URL, and by default a folder that the nodes share."""

    def __init__(self, home, database, temporal, config="", blobs=None, each=1, takeover_seconds=3, **environ):
        self.temporal, self.blobs, self.takeover_seconds = temporal, blobs or str(home / "blobs"), takeover_seconds
        self.queue = uuid.uuid4().hex
        super().__init__(home, config, database, **(SHARED | environ))
        self.nodes = [
            Node(self, role, number, self.port if (role, number) == ("api", 0) else free_port())
            for role in ("api", "brain", "hands")
            for number in range(each)
        ]
        self.data = self.nodes[0].data

    def configure(self, config):
        cluster = f'[cluster]\ntemporal = "{self.temporal.address}"\nqueue = "{self.queue}"\n'
        super().configure(f"{cluster}takeover_seconds = {self.takeover_seconds}\n\n{config}")
        file = self.home / "corral.toml"
        file.write_text(f'blobs = "{self.blobs}"\n{file.read_text()}')

    def of(self, role):
        return [node for node in self.nodes if node.role == role]

    def start(self):
        for node in (down := [node for node in self.nodes if not (node.process and node.process.is_alive())]):
            node.launch()
        for node in down:
            wait_for(node.is_up, 60)
        self.process = self.nodes[0].process
        return self

    def stop(self):
        for role in ("api", "brain", "hands"):
            for node in self.of(role):
                if node.process.is_alive():
                    node.process.terminate()
            for node in self.of(role):
                node.stop()

    def __exit__(self, *failure):
        self.start()
        super().__exit__(*failure)

    def log(self):
        return "".join(f"{node.data.name}:\n{node.log()}" for node in self.nodes)

    def written(self, name):
        walks = (os.walk(node.data / "sandboxes") for node in self.of("hands"))
        return [Path(folder, name) for walk in walks for folder, _, names in walk if name in names]

    def holders(self, name):
        """The hands nodes on which a session has a file of this name."""
        return [node for node in self.of("hands") if any(path.is_relative_to(node.data) for path in self.written(name))]
