"""No sandbox at all: the guest runs as the server's user, with all of that user's rights."""

import os
import sys

from corral.sandbox import bundle
from corral.sandbox.backend import Check, Process, Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import TREES, Folder
from corral.sandbox.host import HeldProcess, HostBackend, last_words
from corral.sandbox.settings import Limits


class UnsafeHost(HostBackend):
    name = "unsafe-host"
    isolated = False

    def path(self, folder: Folder, tree: str) -> str:
        return str(folder.tree(tree))

    def explain(self, folder: Folder, process: Process) -> tuple[str, str]:
        return last_words(folder), ""

    async def checks(self, limits: Limits) -> list[Check]:
        detail = "unsafe-host runs commands with no isolation: they can do all that your account can."
        works = Check("sandbox", None, detail, "Use bubblewrap or containers for any work that you do not fully trust.")
        detail = "unsafe-host limits only a command's time and output, not memory, processes or disk."
        return [works, Check("sandbox limits", None, detail, "Use bubblewrap.")]

    def _spawn(self, spec: Spec, listener: int) -> HeldProcess:
        if spec.binds:
            raise CannotStart(
                f"unsafe-host does not support mounts, such as {spec.binds[0].target}.", "Use bubblewrap."
            )
        system = spec.folder.system
        system.mkdir(exist_ok=True)
        (system / "guest.zip").write_bytes(bundle.archive())
        trees = {name: self.path(spec.folder, name) for name in TREES}
        argv = bundle.command(
            spec,
            trees,
            python=sys.executable,
            path=str(system / "guest.zip"),
            scratch=str(system / "scratch"),
            listener=listener,
            caps=None,
        )
        inherited = {"PATH": os.environ.get("PATH", os.defpath)}
        environment = bundle.environment(spec, trees, inherited, str(spec.folder.sockets))
        return HeldProcess(argv, environment, [listener], spec.folder.log)
