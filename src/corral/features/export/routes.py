from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import Query, Response

from corral.api import rendering
from corral.api.caller import Caller, Who
from corral.api.queries import CommonQuery
from corral.api.responses import Download
from corral.api.routing import router
from corral.domain import json
from corral.domain.errors import NotFound
from corral.operations import resources
from corral.store import Tx, inbox, log, sessions, threads

routes = router("/v1/sessions/{session_id}", "Sessions")

_BATCH = 200


@routes.get("/export", response_class=Download)
async def export_session(who: Who, session_id: str, _: Annotated[CommonQuery, Query()]) -> Response:
    """JSON Lines: the session, its threads, the events of all threads in order, and then input that still waits."""

    def ends(tx: Tx) -> tuple[list[bytes], int, list[bytes]]:
        row = sessions.get(tx, session_id)
        session = rendering.session(tx, row, resources.of(tx, row.id), extensions=True)
        head = [session, *(rendering.thread(each, row, extensions=True) for each in threads.of(tx, row.id))]
        first, last = ([each.model_dump_json().encode() for each in part] for part in (head, inbox.pending(tx, row.id)))
        return first, row.last_seq, last

    return Download(_lines(who, session_id, *await who.read(ends)), media_type="application/x-ndjson")


async def _lines(
    who: Caller, session_id: str, head: list[bytes], last_seq: int, waiting: list[bytes]
) -> AsyncIterator[bytes]:
    yield b"".join(line + b"\n" for line in head)
    seq = 0
    while seq < last_seq:
        entries = await who.read(partial(log.after, session_id=session_id, seq=seq, limit=min(_BATCH, last_seq - seq)))
        if not entries:  # The response then breaks off, so that nobody takes a part for the whole.
            raise NotFound(f"Session {session_id} was deleted during its export.")
        for entry in entries:
            event = await who.with_media(rendering.event(entry, extensions=True))
            place = json.dumps({"seq": entry.seq, "thread_id": entry.thread_id})
            yield b'%b,"log":%b}\n' % (event.removesuffix(b"}"), place)
        seq = entries[-1].seq
    for event in waiting:
        yield await who.with_media(event) + b"\n"
