"""Credentials that are let into a session, but only into part of it, as a worker's are.

Such a credential's `permit` names the routes that it opens. Each of those passes what it shows of a session through
`narrowed` or `sifted`, and what it takes through `vet`. The other routes ask nothing, and must stay closed to it.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from corral.api.auth import Credential
from corral.api.caller import Caller
from corral.domain.errors import Forbidden
from corral.domain.events.calls import Use
from corral.domain.events.inputs import InputParams, WorkerResultParams
from corral.domain.resources.sessions import Session
from corral.store import Tx, log
from corral.store.log import Entry


@dataclass(frozen=True, kw_only=True)
class Confined(Credential):
    session_id: str | None = None
    """The session in whose name it acts, if it is of one."""

    @abstractmethod
    def narrowed(self, session: Session) -> Session:
        """The session without the fields that it may not see."""

    @abstractmethod
    async def sift(self, session_id: str, entries: Sequence[Entry]) -> list[Entry]:
        """Asked just before events are sent. Only what it returns is."""

    @abstractmethod
    def vet(self, tx: Tx, session_id: str, batch: Sequence[InputParams]) -> None:
        """Raises unless it may send these events."""


def narrowed(who: Caller, session: Session) -> Session:
    return who.credential.narrowed(session) if isinstance(who.credential, Confined) else session


async def sifted(who: Caller, session_id: str, entries: list[Entry]) -> list[Entry]:
    if entries and isinstance(who.credential, Confined):
        return await who.credential.sift(session_id, entries)
    return entries


async def vet(who: Caller, session_id: str, batch: Sequence[InputParams]) -> None:
    if isinstance(credential := who.credential, Confined):
        await who.read(lambda tx: credential.vet(tx, session_id, batch))
    elif call_ids := [params.tool_use_id for params in batch if isinstance(params, WorkerResultParams)]:
        await who.read(lambda tx: _leave_to_workers(tx, session_id, call_ids))


def _leave_to_workers(tx: Tx, session_id: str, call_ids: Sequence[str]) -> None:
    """What an ordinary key is kept from in turn. A result for any other call is refused when it is sent."""
    for call_id in call_ids:
        entry = log.find(tx, session_id, call_id)
        if entry and isinstance(call := entry.event(), Use) and call.private.conduct.worker:
            raise Forbidden("user.tool_result: only a worker may send this, with its work token or environment key")
