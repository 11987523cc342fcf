"""A real S3 server, SeaweedFS, on loopback."""

import itertools
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
from obstore.exceptions import GenericError
from obstore.store import S3Store

from tests.support.server import wait_for

_TOOLS = Path(__file__).parents[2] / ".tools" / "conda" / "bin"
_ACCESS_KEY, _SECRET_KEY = "corral", "the-tests-secret"
_LISTENERS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]

BUCKET = "corral"


class S3:
    """A server needs `environ`, and a URL from `new_place` as its `blobs`."""

    def __init__(self, folder):
        self.program = shutil.which("weed", path=f"{_TOOLS}{os.pathsep}{os.environ['PATH']}")
        assert self.program, "SeaweedFS is not installed: bin/test installs it"
        self.folder, self.names = folder, itertools.count()
        with ExitStack() as held:
            sockets = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _LISTENERS}
            self.ports = {name: each.getsockname()[1] for name, each in sockets.items()}
        self.endpoint = f"http://127.0.0.1:{self.ports['-s3.port']}"
        self.environ = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": _ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET_KEY,
        }
        credentials = [{"accessKey": _ACCESS_KEY, "secretKey": _SECRET_KEY}]
        identity = {"name": "corral", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.start()

    def start(self):
        command = [self.program, "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]
        command += [f"{name}={port}" for name, port in self.ports.items()]
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # Making more would hold writers up.
        with (self.folder / "weed.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, env=one_volume)
        try:
            wait_for(self._takes_writes, 90)
        except BaseException:
            self.stop()
            raise

    def _takes_writes(self):
        assert self.process.poll() is None, (self.folder / "weed.log").read_text()
        with (
            suppress(httpx2.TransportError, GenericError, OSError),
            httpx2.Client(verify=False, trust_env=False) as http,
        ):
            http.get(f"{self.endpoint}/status")
            http.post(f"http://127.0.0.1:{self.ports['-filer.port']}/buckets/{BUCKET}/")
            # SeaweedFS 4.18 stalls the second write for 13 s. Here, that runs into no test's timeout.
            return all(self.objects(f"s3://{BUCKET}").put(name, b"ready") for name in ("first", "second"))

    def new_place(self):
        return f"s3://{BUCKET}/test{next(self.names)}"

    def objects(self, place):
        """For looking behind the server's back."""
        keys = {"access_key_id": _ACCESS_KEY, "secret_access_key": _SECRET_KEY}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        return S3Store.from_url(place, endpoint=self.endpoint, **keys, **options)

    def stop(self):
        self.process.kill()
        self.process.wait()
        for port in self.ports.values():  # It makes these whatever it is told, and only a slow exit removes them.
            for part in ("master", "volume", "filer", "s3"):
                Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)
