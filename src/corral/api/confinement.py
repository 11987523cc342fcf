"""Credentials that are let into a session, but only into part of it."""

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
    def narrowed(self, session: Session) -> Session: ...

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
        return await who.read(lambda tx: credential.vet(tx, session_id, batch))
    if call_ids := [params.tool_use_id for params in batch if isinstance(params, WorkerResultParams)]:
        for entry in await who.read(lambda tx: [log.find(tx, session_id, each) for each in call_ids]):
            if entry and isinstance(call := entry.event(), Use) and call.private.conduct.worker:
                raise Forbidden("user.tool_result: only a worker may send this, with its work token or environment key")
    return None
