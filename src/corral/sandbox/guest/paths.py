"""What a model means by a path."""

import os
import stat

from .results import Refusal

_LISTED = 50


class Paths:
    """A relative path starts at the shell's directory. Models forget a `cd`, so the workspace is tried as well."""

    def __init__(self, workspace: str, directory: str) -> None:
        self._workspace, self._directory = workspace, directory

    def existing(self, path: str) -> str:
        here, there = self._readings(path)
        return there if not os.path.lexists(here) and os.path.lexists(there) else here

    def new(self, path: str) -> str:
        """Never guesses at a file outside the shell's directory, but `cd app` then `app/x` is not `app/app/x`."""
        here, there = self._readings(path)
        first_step, _ = self._readings(path.split("/")[0])
        restated = there.startswith(self._directory + "/") and not os.path.lexists(first_step)
        return there if restated else here

    def _readings(self, path: str) -> tuple[str, str]:
        path = os.path.expanduser(path)
        return _join(self._directory, path), _join(self._workspace, path)


def _join(base: str, path: str) -> str:
    joined = os.path.join(base, path)
    return joined if ".." in joined.split("/") else os.path.normpath(joined)  # After a link, `..` is not textual.


def require_file(path: str) -> int:
    """Returns its size. Anything but a regular file is refused, with what the model needs to do better."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        raise missing(path) from None
    if stat.S_ISDIR(status.st_mode):
        names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(path))
        more = f", and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        holds = f"It holds: {', '.join(names[:_LISTED])}{more}" if names else "It is empty."
        raise Refusal(f"{path} is a directory, not a file. {holds}")
    if not stat.S_ISREG(status.st_mode):
        raise Refusal(f"{path} is a device, pipe or socket, not a regular file.")
    return status.st_size


def missing(path: str) -> Refusal:
    import difflib

    folder, name = os.path.split(path)
    siblings = {sibling.lower(): sibling for sibling in os.listdir(folder)} if os.path.isdir(folder) else {}
    close = difflib.get_close_matches(name.lower(), siblings, n=1, cutoff=0.8)
    hint = f" Did you mean {os.path.join(folder, siblings[close[0]])}?" if close else ""
    return Refusal(f"{path} does not exist.{hint}")
