"""The skills that a session's agents name, and their place in its sandbox."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath

from corral.blobs import Blobs
from corral.domain import clock
from corral.domain.binds import Bind
from corral.domain.errors import NotFound
from corral.domain.events.session import Problem, RetryStatus
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.session_resources import UPLOADS, WORKSPACE
from corral.domain.resources.skills import LATEST, SkillRef, SkillVersion
from corral.domain.scope import Scope
from corral.features.skills import archive, library
from corral.hands import Hands
from corral.models.lru import Lru
from corral.operations import resources
from corral.ports import Mounted
from corral.sandbox.folder import Folder
from corral.store import Quick, Store, Tx, log, records, sessions
from corral.store.paging import Listing, Period

_IN_WORKSPACE = WORKSPACE / "skills"
_ASIDE = PurePosixPath("/mnt/session/skills")
_KEPT_WAKES, _KEPT_CHARACTERS = 4096, 4_000_000


@dataclass(frozen=True, slots=True)
class Attached:
    version: SkillVersion
    folder: str
    """Where the model is told to look."""


class SkillMounts:
    name = "skills"

    def __init__(self, store: Store, blobs: Blobs, hands: Hands) -> None:
        self._store, self._blobs, self._hands = store, blobs, hands
        self._of_wakes, self._texts = Lru[list[Attached]](_KEPT_WAKES), Lru[str](_KEPT_CHARACTERS)

    async def attached(self, scope: Scope) -> list[Attached]:
        """Those of this thread's own agent."""
        if not scope.agent.skills:
            return []
        if (found := self._of_wakes.get(scope.wake)) is None:
            chosen, _ = await self._store.read(scope.workspace_id, partial(_choose, session_id=scope.session_id))
            taken = await self._taken(scope)
            own = {ref: name for ref, name in chosen.names.items() if ref in scope.agent.skills}
            found = [Attached(chosen.versions[name], self._folder(scope, name, taken)) for name in own.values()]
            self._of_wakes.put(scope.wake, found)
        return found

    async def instructions(self, scope: Scope, version: SkillVersion) -> str:
        if (text := self._texts.get(version.id)) is None:
            try:
                packed = await library.content(self._blobs, scope.workspace_id, version)
            except NotFound:
                return ""
            self._texts.put(version.id, text := archive.instructions(packed, version.name), len(text))
        return text

    async def prepare(self, scope: Scope, folder: Path) -> Mounted:
        if not _refs(scope.session_agent):
            return Mounted()
        chosen, gone = await self._store.read(scope.workspace_id, partial(_choose, session_id=scope.session_id))
        root = folder / "skills"
        if root.exists():
            await asyncio.to_thread(Folder(root).remove)
        for name, version in chosen.versions.items():
            packed = await library.content(self._blobs, scope.workspace_id, version)
            await asyncio.to_thread(_place, packed, root / name)
        problems = [_problem(ref) for ref in gone]
        if not (chosen.versions and self._hands.isolated):
            return Mounted(problems=problems)
        binds = [Bind(root / name, str(_IN_WORKSPACE / name), yields=True) for name in chosen.versions]
        return Mounted([Bind(root, str(_ASIDE)), *binds], problems=problems)

    def _folder(self, scope: Scope, name: str, taken: Sequence[PurePosixPath]) -> str:
        if scope.environment.config.type != "cloud":  # A self-hosted worker unpacks it in its working directory.
            return f"skills/{name}"
        if not self._hands.isolated:
            return str(self._hands.folder(scope.workspace_id, scope.session_id).mount(self.name) / "skills" / name)
        usual = _IN_WORKSPACE / name
        in_the_way = any(usual.is_relative_to(path) or path.is_relative_to(usual) for path in taken)
        return str(_ASIDE / name if in_the_way else usual)

    async def _taken(self, scope: Scope) -> list[PurePosixPath]:
        """Where a resource may put files, and what the session began with in the skills' folder."""
        ids, checkpoints = (scope.workspace_id, scope.session_id), self._hands.checkpoints
        mounted = await self._store.read(scope.workspace_id, Quick(partial(resources.of, session_id=scope.session_id)))
        first = await checkpoints.snapshot(scope.workspace_id, await checkpoints.first(*ids))
        paths = [resource.mount_path.removeprefix(str(UPLOADS)) for resource in mounted]
        paths += [
            path
            for path, entry in first.entries.items()
            if path.startswith(str(_IN_WORKSPACE)) and entry.kind != "directory"
        ]
        return list(map(PurePosixPath, paths))


@dataclass(frozen=True, slots=True)
class _Chosen:
    names: dict[SkillRef, str]
    versions: dict[str, SkillVersion]
    """By the names of their folders."""


def _choose(tx: Tx, session_id: str) -> tuple[_Chosen, list[SkillRef]]:
    """Also returns those that have been deleted. Where two agents' skills share a name, the second gets a number."""
    session, chosen, gone = sessions.get(tx, session_id), _Chosen({}, {}), []
    # A fork has the same first event as its source, and so the same versions.
    began = next((entry.at for entry in log.after(tx, session_id, 0, 1) if entry.at), clock.now())
    for ref in dict.fromkeys(_refs(session.setup.agent)):
        try:
            version = _as_of(tx, ref, began)
        except NotFound:
            gone.append(ref)
            continue
        names = (f"{version.name}-{number}" if number > 1 else version.name for number in count(1))
        chosen.names[ref] = next(name for name in names if chosen.versions.setdefault(name, version) == version)
    return chosen, gone


def _refs(agent: SessionAgent) -> list[SkillRef]:
    return [ref for each in (agent, *agent.members) for ref in each.skills]


def _as_of(tx: Tx, ref: SkillRef, began: int) -> SkillVersion:
    """`latest` is what was latest at the session's first event, so an upload changes no session under way."""
    version = library.version(tx, ref.skill_id, ref.version)
    if ref.version != LATEST or clock.to_micros(version.created_at) <= began:
        return version
    earlier = records.page(tx, SkillVersion, Listing(1, period=Period(last=began)), parent_id=ref.skill_id).items
    return earlier[0] if earlier else version


def _place(packed: bytes, target: Path) -> None:
    archive.unpack(packed, target)
    # This hides the folder from any repository around it, even one that the agent has yet to make.
    if not (ignore := target / ".gitignore").is_dir():
        ignore.write_text("*\n")


def _problem(ref: SkillRef) -> Problem:
    message = f"Skill {ref.skill_id} (version {ref.version}) has been deleted, so it is not mounted."
    return Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="retrying"))
