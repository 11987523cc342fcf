"""A Podman service with storage and a socket of its own, and an image made of this machine's files."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.support.server import wait_for

IMAGE = "localhost/corral-test:1"

_PROGRAMS = (
    "bash sh python3 git curl cat chmod cp cut echo env false find grep head id kill ln ls mkdir mv nohup rm sed seq "
    "setsid sha256sum sleep sort stat sync tail tee touch tr true unshare wc whoami xargs"
)
_UNNEEDED = re.compile(r"/(test|config-[^/]*|idlelib|lib2to3|pydoc_data|ensurepip|tkinter|unittest|distutils)$|\.exe$")

# Debian's crun refuses hosts that mix both versions of cgroups. An exec's monitor would linger for five minutes.
_CONFIG = """
[containers]
default_ulimits = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
exit_command_delay = 1
lock_type = "file"
tmp_dir = "{home}/tmp"
[network]
network_config_dir = "{home}/networks"
"""
_STORAGE = '[storage]\ndriver = "overlay"\ngraphroot = "{home}/storage"\nrunroot = "{home}/run"\n'


class Podman:
    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="podman-", dir="/tmp"))  # A socket's path has to be short.
        self.address = f"unix://{self.home}/api.sock"
        (self.home / "containers.conf").write_text(_CONFIG.format(home=self.home))
        (self.home / "storage.conf").write_text(_STORAGE.format(home=self.home))
        self._environ = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "CONTAINERS_CONF": str(self.home / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(self.home / "storage.conf"),
        }
        self.load(IMAGE, _programs(), FROM_THE_IMAGE="usual")
        self._service = subprocess.Popen(["podman", "system", "service", "-t", "0", self.address], env=self._environ)
        wait_for((self.home / "api.sock").exists)
        transport = httpx2.HTTPTransport(uds=str(self.home / "api.sock"), verify=False)
        self.http = httpx2.Client(transport=transport, base_url="http://podman/v1.41", timeout=60)

    @property
    def settings(self):
        return {"engine": self.address, "image": IMAGE}

    @property
    def has_cgroups(self):
        """An ordinary user has them only where the system delegates some."""
        return "pids" in json.loads(self.run("info", "--format=json"))["host"]["cgroupControllers"]

    def config(self):
        return "[containers]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.settings.items())

    def run(self, *arguments):
        return subprocess.check_output(["podman", *arguments], env=self._environ, text=True)

    def load(self, name, paths, **variables):
        """`podman import` would be shorter, but spends most of its time compressing."""
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as files:
            for path in paths:
                files.add(path, filter=lambda entry: None if _UNNEEDED.search(entry.name) else entry)
        config = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": [f"{key}={value}" for key, value in variables.items()]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getbuffer()).hexdigest()}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
        parts = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
        with tarfile.open(archive := self.home / "image.tar", "w") as image:
            for part, content in (parts | {"layer.tar": layer.getvalue()}).items():
                (entry := tarfile.TarInfo(part)).size = len(content)
                image.addfile(entry, io.BytesIO(content))
        self.run("pull", "--quiet", f"docker-archive:{archive}")
        archive.unlink()
        return name

    def derive(self, name, *instructions, files=None):
        """The usual image after some lines of a Dockerfile, and with what is in the folder `files`."""
        container = self.http.post("/containers/create", json={"Image": IMAGE, "Cmd": ["true"]}).json()["Id"]
        if files:
            self.run("cp", f"{files}/.", f"{container}:/")
        self.run("commit", "--quiet", *(f"--change={line}" for line in instructions), container, name)
        self.http.delete(f"/containers/{container}").raise_for_status()
        return name

    def containers(self):
        return self.http.get("/containers/json", params={"all": True}).json()

    def close(self):
        self.run("rm", "--all", "--force", "--time=0")
        self.http.close()
        self._service.terminate()
        self._service.wait()
        wait_for(lambda: not self._has_monitors())  # Their last act would mount the storage again.
        subprocess.run(["umount", "--lazy", self.home / "storage/overlay"], capture_output=True)
        shutil.rmtree(self.home, ignore_errors=True)

    def _has_monitors(self):
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if bytes(self.home) in command.read_bytes():
                    return True
        return False


def _programs():
    """With Python's library and pip, git's transports, all that these load, and each link on the way to them."""
    library = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
    programs = [Path("/usr/bin", name) for name in _PROGRAMS.split()]
    programs += [Path("/usr/lib/git-core", name) for name in ("git-remote-http", "git-remote-https")]
    listing = subprocess.run(["ldd", *programs, *library.glob("lib-dynload/*.so")], capture_output=True, text=True)
    pending = [*programs, *map(Path, re.findall(r"(/\S+) \(0x", listing.stdout)), Path("/usr/lib/locale/C.utf8")]
    pending += [library, *Path("/usr/lib/python3/dist-packages").glob("pip*")]
    found = {Path("/bin"), Path("/lib"), *Path("/").glob("lib64")}
    while pending:
        path = pending.pop()
        found.add(path := path.parent.resolve() / path.name)
        if path.is_symlink():
            pending.append(path.parent / path.readlink())
    return sorted(found)
