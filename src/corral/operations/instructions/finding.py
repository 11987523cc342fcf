"""Finds the guides and skills among a checkpoint's files."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from corral.blobs.packs import Place
from corral.domain.resources.session_resources import WORKSPACE
from corral.sandbox.snapshots import Snapshot, shown

GUIDES = ("AGENTS.md", "CLAUDE.md")
"""Where a folder has both, the first is its guide."""
SKILL_FOLDERS = (".corral/skills", ".agents/skills", ".claude/skills")

_ENDINGS = ("/agents.md", "/claude.md", "/skill.md", "/.git")
_OF_OTHERS = re.compile(r"/(node_modules|site-packages|\.venv|\.git|\.cache|\.tox)/")
_MOST_LINKS = 16


@dataclass(frozen=True, slots=True)
class Document:
    path: str
    start: Place
    """Its first 256 KiB, which is more than a context takes."""


@dataclass(frozen=True, slots=True)
class Survey:
    projects: Sequence[str] = ()
    """The workspace itself, and each Git repository in it."""
    guides: Mapping[str, Document] = field(default_factory=dict)
    """By their folders."""
    skills: Sequence[Document] = ()


def survey_of(snapshot: Snapshot) -> Survey:
    entries = snapshot.entries
    found = sorted(
        path
        for path, entry in entries.items()
        if (path[-10:].lower().endswith(_ENDINGS) or entry.kind == "link")
        and path.startswith(f"{WORKSPACE}/")
        and not _OF_OTHERS.search(path)
    )
    clones = [path for path in found if path.endswith("/.git") and entries[path].kind == "directory"]
    projects = sorted({str(WORKSPACE), *map(posixpath.dirname, clones)})
    return Survey(list(map(shown, projects)), _guides(snapshot, found, projects), _skills(snapshot, found, projects))


def _guides(snapshot: Snapshot, found: Sequence[str], projects: Sequence[str]) -> dict[str, Document]:
    """Below a project's top, letter case counts: docs/agents.md is a page about agents."""
    guides: dict[str, Document] = {}
    for wanted in GUIDES:
        for path in found:
            folder, name = posixpath.split(path)
            is_guide = name.lower() == wanted.lower() and (folder in projects or name[:-3].isupper())
            if is_guide and (document := _document(snapshot, path)):
                guides.setdefault(shown(folder.removesuffix("/.claude")), document)
    return guides


def _skills(snapshot: Snapshot, found: Sequence[str], projects: Sequence[str]) -> list[Document]:
    """A skill that is linked or copied into several of a project's folders counts once."""
    files = {posixpath.dirname(path): path for path in found if path.lower().endswith("/skill.md")}
    links = [path for path in found if snapshot.entries[path].kind == "link"]

    def under(folder: str | None) -> Iterator[str]:
        for child in sorted({*files, *links}) if folder else ():
            if posixpath.dirname(child) == folder and (file := files.get(_real(snapshot, child) or "")):
                yield f"{child}/{posixpath.basename(file)}"

    skills: dict[tuple[str, str], Document] = {}
    for project in projects:
        for path in (path for name in SKILL_FOLDERS for path in under(_real(snapshot, f"{project}/{name}"))):
            if document := _document(snapshot, path):
                skills.setdefault((project, path.split("/")[-2]), document)
    return list(skills.values())


def _document(snapshot: Snapshot, path: str) -> Document | None:
    entry = snapshot.entries.get(_real(snapshot, path) or "")
    return Document(shown(path), snapshot.places[entry.pieces[0][1]]) if entry and entry.pieces else None


def _real(snapshot: Snapshot, path: str) -> str | None:
    """Follows links among the snapshot's own entries. None if they lead to nothing there."""
    real, names, links = "/", path.split("/"), 0
    while names and links <= _MOST_LINKS:
        step = posixpath.normpath(posixpath.join(real, names.pop(0)))
        if (entry := snapshot.entries.get(step)) and entry.kind == "link":
            real = "/" if entry.target.startswith("/") else real
            names, links = entry.target.split("/") + names, links + 1
        else:
            real = step
    return real if not names and real in snapshot.entries else None
