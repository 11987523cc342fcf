"""What a workspace has to say to an agent: its guides and its skills.

They are read from the last checkpoint, so reading needs no sandbox, and no link can lead to a file of the host.
"""

import asyncio
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import structlog

from corral.blobs import Blobs
from corral.blobs.packs import Place, Unpacker
from corral.context.units import Exchange
from corral.domain.errors import CorralError
from corral.domain.resources.session_resources import WORKSPACE
from corral.domain.scope import Scope
from corral.hands import Hands
from corral.models.lru import Lru
from corral.sandbox.snapshots import Snapshot, shown
from corral.store import Store, checkpoints

GUIDES = ("AGENTS.md", "CLAUDE.md")
"""Where a folder has both, the first is its guide."""
SKILL_FOLDERS = (".corral/skills", ".agents/skills", ".claude/skills")

_ENDINGS = ("/agents.md", "/claude.md", "/skill.md", "/.git")
_OF_OTHERS = re.compile(r"/(node_modules|site-packages|\.venv|\.git|\.cache|\.tox)/")
_NAMED = re.compile(r"(agents|claude|skill)\.md", re.IGNORECASE)
_MOST_LINKS = 16
_KEPT_SURVEYS, _KEPT_WAKES, _KEPT_CHARACTERS = 512, 4096, 4_000_000

_log = structlog.get_logger()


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


def takes_instructions(scope: Scope) -> bool:
    """A grader takes none from the workspace, which the agent under review can write."""
    return bool(scope.agent.toolset) and not (scope.assignment and scope.assignment.role == "grader")


class Instructions:
    def __init__(self, store: Store, blobs: Blobs, hands: Hands) -> None:
        self._store, self._blobs, self._hands = store, blobs, hands
        self._surveys, self._of_wakes = Lru[Survey](_KEPT_SURVEYS), Lru[Survey](_KEPT_WAKES)
        self._texts = Lru[str](_KEPT_CHARACTERS)

    async def survey(self, scope: Scope, last_calls: Sequence[Exchange]) -> Survey:
        """It costs a query for each wake, and none for a step.

        Files are saved while the model thinks, so a new one shows a step late, unless the last calls name its kind.
        """
        ids = scope.workspace_id, scope.session_id
        survey = self._of_wakes.get(scope.wake)
        try:
            if any(map(_may_write_one, last_calls)):
                await self._hands.checkpoints.at(*ids, None)  # Waits for the save that is under way.
            if snapshot := self._hands.checkpoints.known(*ids):
                survey = await self._surveyed(scope.workspace_id, snapshot)
            elif not survey:
                survey = await self._stored(*ids)
        except CorralError as error:  # The session's next call reports that its files are lost.
            _log.warning("workspace not surveyed", session_id=scope.session_id, cause=error.message)
        self._of_wakes.put(scope.wake, survey := survey or Survey())
        return survey

    async def read(self, scope: Scope, documents: Sequence[Document]) -> list[str]:
        unpacker, texts = Unpacker(self._blobs, scope.workspace_id), []
        for document in documents:
            if (text := self._texts.get(key := (scope.workspace_id, document.start))) is None:
                try:
                    text = (await unpacker.read(document.start)).decode("utf-8-sig", "replace")
                except CorralError as error:
                    text = f"[It cannot be read: {error.message}]"
                text = "[It is not UTF-8 text. Tell the user.]" if "\0" in text else text.replace("\r\n", "\n")
                self._texts.put(key, text, len(text) + 1)
            texts.append(text)
        return texts

    def root(self, scope: Scope) -> str:
        """Where the agent's commands find /workspace."""
        if self._hands.isolated:
            return str(WORKSPACE)
        return str(self._hands.folder(scope.workspace_id, scope.session_id).tree("workspace"))

    def path(self, scope: Scope, path: str) -> str:
        """A path in /workspace, as the agent's commands have to give it."""
        return self.root(scope) + path.removeprefix(str(WORKSPACE))

    async def _stored(self, workspace_id: str, session_id: str) -> Survey:
        if not (latest := await self._store.read(workspace_id, partial(checkpoints.latest, session_id=session_id))):
            return Survey()
        return self._surveys.get((workspace_id, latest.manifest)) or await self._surveyed(
            workspace_id, await self._hands.checkpoints.snapshot(workspace_id, latest)
        )

    async def _surveyed(self, workspace_id: str, snapshot: Snapshot) -> Survey:
        if not (survey := self._surveys.get(key := (workspace_id, snapshot.digest))):
            self._surveys.put(key, survey := await asyncio.to_thread(_survey, snapshot))
        return survey


def _may_write_one(exchange: Exchange) -> bool:
    call = exchange.call
    subject = call.input.get("command" if call.name == "bash" else "file_path")
    return call.name in ("bash", "write", "edit") and isinstance(subject, str) and bool(_NAMED.search(subject))


def _survey(snapshot: Snapshot) -> Survey:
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
