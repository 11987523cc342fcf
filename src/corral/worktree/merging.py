"""One file's three-way merge. It is the same in both directions, and neither side's work is ever dropped."""

import itertools
import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from corral.worktree import git

_SUFFIX = ".agent"
_ROOM_FOR_A_NAME = 240
_BINARY = 255
"""git's exit code. Lower ones count conflicts."""


class Version(NamedTuple):
    type: Literal["file", "link"]
    content: bytes
    mode: int = 0


class Merged(NamedTuple):
    version: Version | None
    conflict: bool = False
    aside: Version | None = None
    """The agent's version, where markers cannot show both. The user's keeps the name."""


def merge(base: Version | None, user: Version | None, agent: Version | None) -> Merged:
    """None is a file that is not there."""
    if user and agent and user.type == agent.type == "file":
        return _of_files(base if base and base.type == "file" else None, user, agent)
    if agent in (base, user):
        return Merged(user)
    if user == base:
        return Merged(agent)
    return Merged(user, conflict=True, aside=agent)


def markers_in(version: Version | None) -> int:
    return version.content.count(b"<<<<<<< user") if version else 0


def asides(path: str) -> Iterator[str]:
    """Names for the agent's version, to be tried in turn."""
    folder, slash, name = path.rpartition("/")
    stem = name if len(os.fsencode(name)) <= _ROOM_FOR_A_NAME else name[: _ROOM_FOR_A_NAME // 4]
    return (f"{folder}{slash}{stem}{_SUFFIX}{number if number > 1 else ''}" for number in itertools.count(1))


def _of_files(base: Version | None, user: Version, agent: Version) -> Merged:
    mode = agent.mode if base and user.mode == base.mode else user.mode
    if agent.content == user.content or (base and agent.content == base.content):
        return Merged(user._replace(mode=mode))
    if base and user.content == base.content:
        return Merged(agent._replace(mode=mode))
    sides = {"user": user.content, "base": base.content if base else b"", "agent": agent.content}
    with git.scratch() as repository:
        for name, content in sides.items():
            (repository.folder / name).write_bytes(content)
        done = repository.run("merge-file", "--stdout", *sides, codes=(*range(128), _BINARY))
    if done.returncode == _BINARY:
        return Merged(user, conflict=True, aside=agent)
    return Merged(Version("file", done.stdout, mode), conflict=done.returncode > 0)
