"""Puts questions about their settings to the host's own package managers. They never install anything here."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from corral.domain.errors import Misconfigured
from corral.sandbox.rootfs import SEARCH_PATH

_SECONDS = 20


@dataclass(frozen=True, slots=True)
class HostTools:
    environ: Mapping[str, str]
    toolchain_path: Sequence[str]

    def find(self, *names: str) -> str | None:
        return next(filter(None, (shutil.which(name, path=self._path) for name in names)), None)

    def in_sandbox(self, name: str) -> list[Path]:
        """The file that a sandbox would run for this name, if there is one."""
        found = shutil.which(name, path=":".join([*self.toolchain_path, SEARCH_PATH]))
        return [Path(found)] if found else []

    def ask(self, *argv: str) -> str:
        """A failure's own words are left out, since they may quote a password."""
        environ = {**self.environ, "PATH": self._path, "COLUMNS": "2000", "NO_COLOR": "1"}
        command = " ".join([Path(argv[0]).name, *argv[1:3]])
        try:
            # Not in the server's directory, whose project may have settings of its own.
            done = subprocess.run(argv, cwd="/", env=environ, input=b"", capture_output=True, timeout=_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            raise Misconfigured(f"On the host, `{command}` did not answer.") from None
        if done.returncode:
            raise Misconfigured(f"On the host, `{command}` failed with exit code {done.returncode}.")
        return done.stdout.decode(errors="replace")

    @property
    def _path(self) -> str:
        return ":".join([self.environ.get("PATH", os.defpath), *self.toolchain_path])
