"""What the environments are made from, on loopback: a generated repository, and an index of pandas's real wheels."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from corral.sandbox.rootfs import SEARCH_PATH
from tests.support.origins import Origin, git
from tests.support.registries import Mirror

WHEELS = Path(__file__).parents[2] / ".wheel_cache"
FILES_PER_FOLDER, LINES_PER_FILE = 50, 60


class _Index(Mirror):
    def handle_error(self, request, client_address):
        """The server starts a download to learn where files come from, and hangs up."""


@dataclass
class Sources:
    repository_url: str
    wheels: list[str]
    mirror: Mirror
    config: str

    @property
    def installs(self):
        """How often pandas has been downloaded."""
        return self.mirror.downloads("/pandas-")


@contextmanager
def on_loopback(home, files):
    """Meanwhile this process's environment, which a server inherits, names no other index."""
    wheels = _fetch_wheels()
    with Origin(home) as origin, _Index(home) as mirror:
        for wheel in wheels:
            _publish(mirror, wheel)
        _generate(home / "project.git", files)
        config = (
            f'[egress]\nallow_private = ["127.0.0.1/32"]\ntrusted_ca = ["{home / "ca.pem"}"]\n'
            'hosts = { "*.test" = "127.0.0.1" }\n[packages]\nmanagers = ["pip"]\n'
        )
        with mock.patch.dict(os.environ, mirror.environ(os.environ), clear=True):
            yield Sources(f"{origin.url}/project.git", [wheel.name for wheel in wheels], mirror, config)


def _fetch_wheels():
    """With the user's own settings for pip, and for the Python that sandboxes have."""
    if not WHEELS.exists():
        pip = [shutil.which("python3", path=SEARCH_PATH), "-m", "pip"]
        with tempfile.TemporaryDirectory() as draft:
            download = [*pip, "download", "--quiet", "--only-binary", ":all:", "--dest", draft, "pandas"]
            subprocess.run(download, stdout=sys.stderr, check=True)
            shutil.copytree(draft, WHEELS)
    return sorted(WHEELS.glob("*.whl"))


def _publish(mirror, wheel):
    project = wheel.name.partition("-")[0].replace("_", "-").lower()
    link = f'<a href="{mirror.url("wheels", "/")}{wheel.name}">{wheel.name}</a>'
    mirror.pages["mirror", f"/pypi/simple/{project}/"] = link.encode()
    mirror.pages["wheels", f"/{wheel.name}"] = wheel.read_bytes()


def _generate(folder, files):
    """One commit, packed ahead of time as a host would have it, so that serving it costs the machine little."""
    dice = random.Random(1)
    for number in range(files):
        path = folder / f"package_{number // FILES_PER_FOLDER}" / f"module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"setting_{line} = {dice.getrandbits(48)}\n" for line in range(LINES_PER_FILE)))
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "-c", "gc.auto=0", "commit", "-m", "Generate")
    git(folder, "repack", "-adb")
