"""A session's resources, as the hands and the brain meet them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from weakref import WeakValueDictionary

from corral.blobs import Blobs
from corral.domain.errors import Unavailable
from corral.domain.events.session import AnyProblem, Problem, RetryStatus
from corral.domain.profile import Profile
from corral.domain.resources.session_resources import UPLOADS, FileCopy, Repository, SessionResource
from corral.domain.scope import Scope
from corral.egress import Grant
from corral.hands import Hands
from corral.models.lru import Lru
from corral.net import Network
from corral.operations import resources
from corral.operations.mounts import clones, links
from corral.operations.mounts.briefing import briefing
from corral.operations.mounts.uploads import UploadsFolder, Wanted
from corral.ports import Job, Mounted, Offer
from corral.sandbox.folder import Folder
from corral.store import Quick, Store, Tx
from corral.store.jobs import DueJob
from corral.vault import Sealer

_KEPT_OFFERS = 4096
_CLONES_AT_ONCE = 4
"""For one session, and of one repository. More end no sooner, and take the processor from other sessions' replies."""
LONGEST_WAIT_SECONDS = 30


class ResourceMounts:
    """A `Mount`, a `GrantSource`, and a `Toolset` that has only a prompt."""

    name = "resources"

    def __init__(self, store: Store, blobs: Blobs, sealer: Sealer, network: Network, hands: Hands) -> None:
        self._store, self._blobs, self._sealer, self._hands = store, blobs, sealer, hands
        self._cloner = clones.Cloner(hands.errands, network)
        self._offers = Lru[Offer](_KEPT_OFFERS)
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()
        self.job = Job(resources.SYNC_UPLOADS, self._run_job, at_hands=True)

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        """Read once for each wake, so a change is told from the next turn on."""
        if not scope.agent.toolset:
            return Offer()
        if (offer := self._offers.get(scope.wake)) is None:
            found = await self._resources(scope.workspace_id, scope.session_id)
            on_host = self._uploads(self._hands.folder(scope.workspace_id, scope.session_id)).root
            offer = Offer(prompt=briefing(found, UPLOADS if self._hands.isolated else PurePosixPath(on_host)))
            self._offers.put(scope.wake, offer)
        return offer

    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        def read(tx: Tx) -> Grant:
            found = _repositories(resources.of(tx, session_id))
            return Grant.merged(self._grant(tx, resource.id, repository) for resource, repository in found)

        return await self._store.read(workspace_id, read)

    async def prepare(self, scope: Scope, folder: Path) -> Mounted:
        uploads = UploadsFolder(folder)
        uploads.create()  # Even with no files, since one may be added while the sandbox is up.
        problems = await self._clone(scope, folder / "drafts")
        try:
            for path in await self._sync(scope.workspace_id, scope.session_id):
                problems.append(
                    _problem(f"{UPLOADS / path} is not mounted: its bytes are missing from the data folder.")
                )
        except Unavailable as error:
            problems.append(_problem(f"Some of the session's files are not mounted. {error.message}"))
        return Mounted(uploads.binds() if self._hands.isolated else (), problems=problems)

    async def sync(self, workspace_id: str, session_id: str) -> None:
        """Makes a change show before its request is answered. If that fails, the change's job tries again."""
        with suppress(Unavailable):
            await self._sync(workspace_id, session_id)

    async def _run_job(self, job: DueJob) -> None:
        await self._sync(job.workspace_id, job.key)

    async def _sync(self, workspace_id: str, session_id: str) -> list[PurePosixPath]:
        """Returns the files whose bytes are lost."""
        folder = self._hands.folder(workspace_id, session_id)
        uploads = self._uploads(folder)
        async with self._locks.setdefault(uploads.root, asyncio.Lock()):
            if not uploads.root.exists():  # No sandbox has started yet.
                return []
            found = await self._resources(workspace_id, session_id)
            wanted = {
                PurePosixPath(resource.mount_path).relative_to(UPLOADS): resource
                for resource in found
                if isinstance(resource.content, FileCopy)
            }
            try:
                await asyncio.to_thread(_take_away, folder, uploads, wanted)
                lost = await uploads.fill(self._blobs, workspace_id, wanted)
            except OSError as error:
                raise Unavailable(f"The uploads folder cannot be written right now: {error.strerror}.") from error
            if wanted and self._hands.isolated:
                await asyncio.to_thread(_link, folder, wanted, found)
            return lost

    async def _clone(self, scope: Scope, drafts: Path) -> list[AnyProblem]:
        folder = self._hands.folder(scope.workspace_id, scope.session_id)
        slots = asyncio.Semaphore(_CLONES_AT_ONCE)

        async def clone(resource: SessionResource, repository: Repository) -> AnyProblem | None:
            turns = self._turns.setdefault((scope.workspace_id, repository.url), asyncio.Semaphore(_CLONES_AT_ONCE))
            async with slots, in_turn(turns):
                grant = await self._store.read(scope.workspace_id, lambda tx: self._grant(tx, resource.id, repository))
                return await self._cloner.clone(folder, drafts, PurePosixPath(resource.mount_path), repository, grant)

        if not (pending := _not_cloned(folder, await self._resources(scope.workspace_id, scope.session_id))):
            return []
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(clone(*each)) for each in pending]
            return [problem for task in tasks if (problem := task.result())]
        finally:
            await asyncio.to_thread(Folder(drafts).remove)

    def _grant(self, tx: Tx, resource_id: str, repository: Repository) -> Grant:
        token = self._sealer.recall(tx, resource_id)
        return clones.grant_for(repository.url, token.decode() if token else None)

    def _uploads(self, folder: Folder) -> UploadsFolder:
        return UploadsFolder(folder.mount(self.name))

    async def _resources(self, workspace_id: str, session_id: str) -> list[SessionResource]:
        return await self._store.read(workspace_id, Quick(partial(resources.of, session_id=session_id)))


@asynccontextmanager
async def in_turn(turns: asyncio.Semaphore) -> AsyncIterator[None]:
    """Goes ahead without a turn if none comes soon, as when the clones that have them wait for a stalled host."""
    async with AsyncExitStack() as held:
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                await held.enter_async_context(turns)
        yield


def _problem(message: str) -> Problem:
    return Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="retrying"))


def _repositories(found: Sequence[SessionResource]) -> list[tuple[SessionResource, Repository]]:
    return [(resource, resource.content) for resource in found if isinstance(resource.content, Repository)]


def _not_cloned(folder: Folder, found: Sequence[SessionResource]) -> list[tuple[SessionResource, Repository]]:
    return [each for each in _repositories(found) if not clones.is_cloned(folder, PurePosixPath(each[0].mount_path))]


def _take_away(folder: Folder, uploads: UploadsFolder, wanted: Wanted) -> None:
    for path in uploads.stale(wanted):
        links.remove(folder, path)
        uploads.remove(path)


def _link(folder: Folder, wanted: Wanted, found: Sequence[SessionResource]) -> None:
    """A clone needs an empty place, so a link into one waits until it has been made."""
    reserved = [resource.mount_path for resource, _ in _not_cloned(folder, found)]
    for path in wanted:
        if not any(("/" / path).is_relative_to(place) for place in reserved):
            links.add(folder, path)
