"""A session's files on the host, which outlast any one sandbox.

The top level is the server's alone. What is inside the trees was written by a sandbox: follow no link there.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path

TREES = {"workspace": "/workspace", "home": "/mnt/user", "outputs": "/mnt/session/outputs", "tmp": "/tmp"}
"""The writable folders, and where an isolated sandbox sees each."""
SOCKETS = "/run/sockets"


@dataclass(frozen=True, slots=True)
class Folder:
    root: Path

    @property
    def system(self) -> Path:
        """The guest and its other read-only files, written anew at each start."""
        return self.root / "system"

    @property
    def socket(self) -> Path:
        return self.root / "guest.sock"

    @property
    def key(self) -> Path:
        """Opens a container's guest, whose socket commands can reach too."""
        return self.root / "guest.key"

    @property
    def egress(self) -> Path:
        """Holds the proxy's socket."""
        return self.root / "egress"

    @property
    def sockets(self) -> Path:
        """If it exists at the start, commands find its sockets in $CORRAL_SOCKETS. Their mode must let anyone in."""
        return self.root / "sockets"

    @property
    def log(self) -> Path:
        return self.root / "guest.log"

    @property
    def results(self) -> Path:
        """What the last guest's journal held when it was stopped."""
        return self.root / "results.json"

    def tree(self, name: str) -> Path:
        return self.root / name

    def mount(self, name: str) -> Path:
        return self.root / "mounts" / name

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in TREES:
            self.tree(name).mkdir(exist_ok=True)
            self.tree(name).chmod(0o755)  # A sandbox may have locked itself out.

    def remove(self) -> None:
        """Unlike shutil, these programs cope with any depth. Neither follows a link that it meets."""
        if self.root.exists():
            subprocess.run(["chmod", "-R", "u+rwX", self.root], capture_output=True)
            removal = subprocess.run(["rm", "-rf", self.root], capture_output=True, text=True, errors="replace")
            if removal.returncode:
                raise OSError(removal.stderr[:500])
