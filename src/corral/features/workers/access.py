"""What an environment key and a work token open. Whatever is not named here is refused."""

import hmac
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request

from corral.api.confinement import Confined
from corral.domain import clock
from corral.domain.blocks import FileSource, UrlSource
from corral.domain.errors import Forbidden, Invalid, NotFound, Unauthenticated
from corral.domain.events.inputs import CustomToolResultParams, InputParams, WorkerResultParams
from corral.domain.resources.environments import Environment
from corral.domain.resources.sessions import Session
from corral.features.workers import calls, leases, sight, tokens
from corral.features.workers.models import HELD, EnvironmentKey, Work, key_of
from corral.operations import resources
from corral.store import Store, Tx, keys, log, records, sessions
from corral.store.log import Entry
from corral.store.paging import Listing

# Routes, by the names of their functions.
_OF_WORK = {"acknowledge_work", "record_heartbeat", "stop_work"}
_OF_QUEUE = {*_OF_WORK, "poll_for_work", "list_work", "get_queue_stats"}
_OF_SESSION = {"get_session", "list_events", "stream_events", "send_events"}
_OF_SKILL = {"get_skill_version", "download_skill_version"}
_READ_MEMORY = {"list_memories", "get_memory"}
_WRITE_MEMORY = {"create_memory", "update_memory", "delete_memory"}

_MOST_AT_WORK = 1000
_STALE = "This work token is no longer valid. Its work was stopped, or offered to another worker."


@dataclass(frozen=True, kw_only=True)
class Worker(Confined):
    """An environment key or, with a `session_id`, the token of one piece of work."""

    store: Store
    environment_id: str
    digest: str

    async def permit(self, request: Request) -> None:
        route, path = request.scope["endpoint"].__name__, request.path_params
        if not await self.store.read(self.workspace_id, partial(self._opens, route, path)):
            reach = "work token opens only its own work" if self.session_id else "environment key opens only its queue"
            raise Forbidden(
                f"{request.method} {request.url.path[:200]}: this {reach} and what that needs of a session."
            )

    def narrowed(self, session: Session) -> Session:
        return sight.session(session, self.environment_id)

    async def sift(self, session_id: str, entries: Sequence[Entry]) -> list[Entry]:
        """That a worker has been shown a call is on disk before it is."""

        def look(tx: Tx) -> list[Entry]:
            return sight.events(tx, leases.get(tx, self.environment_id, session_id), entries)

        def hand_over(tx: Tx) -> list[Entry]:
            work = lock_work(tx, self, self.environment_id, session_id)
            if self.session_id and work.state == "stopped":
                raise Unauthenticated(_STALE)
            shown = sight.events(tx, work, entries)
            if (work.is_held or self.session_id) and (seq := sight.go_ahead(shown)) > work.shown_seq:
                leases.save(tx, work, shown_seq=seq)
            return shown

        shown = await self.store.read(self.workspace_id, look)
        return await self.store.write(self.workspace_id, hand_over) if sight.go_ahead(shown) else shown

    def vet(self, tx: Tx, session_id: str, batch: Sequence[InputParams]) -> None:
        for index, params in enumerate(batch):
            if not isinstance(params, WorkerResultParams | CustomToolResultParams):
                raise Forbidden(f"events.{index}: a worker may send only the results of its calls")
            call_id = params.tool_use_id if isinstance(params, WorkerResultParams) else params.custom_tool_use_id
            if not (call := log.find(tx, session_id, call_id)):
                raise Invalid(f"events.{index}: {call_id!r} is not a tool call in this session")
            if calls.worker_of(call) != self.environment_id:
                raise Forbidden(f"events.{index}: {call_id} is not a call for this environment")
            if any(
                isinstance(getattr(block, "source", None), FileSource | UrlSource) for block in params.content or ()
            ):
                raise Invalid(f"events.{index}: a worker has to send content itself, and not a file id or a URL")

    def _opens(self, route: str, path: dict[str, str], tx: Tx) -> bool:
        if route in _OF_QUEUE:
            is_own = route in _OF_WORK and path["work_id"] == self.session_id
            return path["environment_id"] == self.environment_id and (is_own or not self.session_id)
        if route in _OF_SESSION:
            is_own = self.session_id in (None, path["session_id"])
            return is_own and leases.find(tx, self.environment_id, path["session_id"]) is not None
        if route in _OF_SKILL:
            return any(self._has_skill(tx, each, path["skill_id"]) for each in self._sessions_at_work(tx))
        if route in _READ_MEMORY | _WRITE_MEMORY and self.session_id:
            is_own = sessions.get(tx, self.session_id).setup.environment_id == self.environment_id
            return is_own and any(
                each.memory_store_id == path["store_id"] and (route in _READ_MEMORY or each.access == "read_write")
                for each in resources.memory_stores(tx, self.session_id)
            )
        return False

    def _sessions_at_work(self, tx: Tx) -> list[str]:
        if self.session_id:
            return [self.session_id]
        held = records.page(tx, Work, Listing(_MOST_AT_WORK), parent_id=self.environment_id, name=HELD)
        return [work.id for work in held.items]

    def _has_skill(self, tx: Tx, session_id: str, skill_id: str) -> bool:
        setup = sessions.get(tx, session_id).setup
        agents = (setup.agent, *setup.agent.members) if setup.environment_id == self.environment_id else ()
        return any(skill.skill_id == skill_id for agent in agents for skill in agent.skills)


async def identify_key(store: Store, token: str) -> Worker:
    digest = keys.digest(token)
    with suppress(NotFound):
        if address := tokens.address(token):
            key = await store.read(address[0], lambda tx: records.get(tx, EnvironmentKey, address[1]))
            if hmac.compare_digest(key.digest, digest):
                place = {"workspace_id": address[0], "environment_id": key.environment_id}
                return Worker(id=key.id, **place, store=store, digest=digest)
    raise Unauthenticated("The environment key is not valid. POST /v1/environments/{id}/keys makes one.")


async def identify_token(store: Store, token: str) -> Worker:
    digest = keys.digest(token)

    def read(record_key: str, tx: Tx) -> Worker:
        work = records.get(tx, Work, record_key)
        is_over = work.state == "stopped" and clock.now() > work.expires_at
        if is_over or not hmac.compare_digest(work.token_digest or "", digest):
            raise Unauthenticated(_STALE)
        key = records.get(tx, EnvironmentKey, key_of(work.environment_id, work.key_id or ""))  # It may be deleted.
        place = {"workspace_id": tx.workspace_id, "environment_id": work.environment_id, "session_id": work.id}
        return Worker(id=key.id, **place, store=store, digest=digest)

    with suppress(NotFound):
        if address := tokens.address(token):
            return await store.read(address[0], partial(read, address[1]))
    raise Unauthenticated(_STALE)


def lock_work(tx: Tx, worker: Worker | None, environment_id: str, work_id: str) -> Work:
    """A token is checked again under the lock, since its work may have changed hands after the request came in."""
    work = leases.lock(tx, environment_id, work_id)
    if worker and worker.session_id and work.token_digest != worker.digest:
        raise Unauthenticated(_STALE)
    return work


def require_self_hosted(environment: Environment) -> None:
    if not environment.is_self_hosted:
        raise Invalid(f"{environment.id} is a cloud environment. Only a self_hosted one has workers.")
