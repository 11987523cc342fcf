"""What the .gitignore files in a snapshot's workspace name."""

import asyncio
import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from corral.blobs.packs import Unpacker
from corral.sandbox.snapshots.snapshot import WORKSPACE, Snapshot
from corral.worktree import git

_TOP = f"{WORKSPACE}/"
_LARGEST_RULES = 2**18
_MOST_RULE_FILES = 1000


async def ignored(snapshot: Snapshot, unpacker: Unpacker, paths: Collection[str]) -> set[str]:
    """Git decides, in a process of its own: a sandbox wrote the patterns, and one could take for ever."""

    def rule_files() -> list[str]:
        found = (path for path in snapshot.entries if path.endswith("/.gitignore") and _is_asked_about(path))
        return sorted(found, key=len)[:_MOST_RULE_FILES]

    rules = {
        path: await snapshot.content(entry, unpacker)
        for path in (await asyncio.to_thread(rule_files) if paths else ())
        if (entry := snapshot.entries[path]).kind == "file" and entry.size <= _LARGEST_RULES
    }
    return await asyncio.to_thread(_ignored, rules, paths) if rules else set()


def _is_asked_about(path: str) -> bool:
    return path.startswith(_TOP) and not git.is_gits_own(path)


def _ignored(rules: Mapping[str, bytes], paths: Collection[str]) -> set[str]:
    with git.scratch() as repository:
        for path, content in rules.items():
            with suppress(OSError):  # A sandbox's paths can be longer than the host takes.
                (file := repository.folder / path.removeprefix(_TOP)).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
        impersonal = repository.using(GIT_CONFIG_GLOBAL=os.devnull, XDG_CONFIG_HOME=repository.folder / ".git")
        named = impersonal.ignored(path.removeprefix(_TOP) for path in paths if _is_asked_about(path))
    return {_TOP + path for path in named}
