"""Which changes say something about the work. The others are saved and restored all the same."""

import re

from corral.domain.resources.session_resources import UPLOADS
from corral.sandbox.folder import TREES
from corral.sandbox.snapshots import Snapshot
from corral.worktree.git import is_gits_own

_FOLDERS = (
    ".git .hg .svn __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .venv node_modules "
    ".cache .gradle .ipynb_checkpoints"
)
_NOISE = re.compile(rf"^{TREES['home']}/|/({'|'.join(map(re.escape, _FOLDERS.split()))})/")


def is_noise(path: str) -> bool:
    return bool(_NOISE.search(path))


def changed_files(earlier: Snapshot, later: Snapshot, *, with_noise: bool = False) -> list[str]:
    def is_mount(path: str) -> bool:
        """An upload that was asked for in /workspace is a link there."""
        entries = filter(None, (earlier.entries.get(path), later.entries.get(path)))
        return all(entry.target == f"{UPLOADS}{path}" for entry in entries)

    paths = later.changes_since(earlier)
    return [path for path in paths if (with_noise or not is_noise(path)) and not is_mount(path)]


def changed_work(earlier: Snapshot, later: Snapshot, sent: Snapshot) -> list[str]:
    """Noise counts where the person `sent` its folder, as they do a vendored node_modules."""

    def is_vendored(path: str) -> bool:
        return path.rpartition("/")[0] in sent.entries and "/__pycache__/" not in path and not is_gits_own(path)

    return [path for path in changed_files(earlier, later, with_noise=True) if not is_noise(path) or is_vendored(path)]
