"""Handing queued work to workers. A poll that finds nothing only reads."""

import asyncio
import base64
from contextlib import suppress
from functools import partial

from corral.domain import clock, json
from corral.domain.errors import NotFound
from corral.features.workers import leases, tokens
from corral.features.workers.models import Poller, QueueStats, Ticket, WorkShown, key_of
from corral.store import Store, Tx, keys, records
from corral.store.paging import Listing

POLLING_SECONDS = 30
_NOTED_EVERY = 10 * clock.SECOND
_LOOKED_AT = 100


async def poll(
    store: Store, workspace_id: str, environment_id: str, key_id: str, *, wait: float, reclaim_after: int
) -> WorkShown | None:
    news, deadline = asyncio.Event(), asyncio.get_running_loop().time() + wait
    with store.hub.listen(leases.topic(environment_id), lambda _: news.set()):
        while True:
            news.clear()
            is_last = asyncio.get_running_loop().time() >= deadline  # Other nodes' work comes with no signal.
            for ticket in await store.read(workspace_id, partial(_on_offer, environment_id, reclaim_after)):
                if work := await store.write(workspace_id, partial(_hand_out, ticket, key_id)):
                    return work
            if is_last:
                return None
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), deadline - asyncio.get_running_loop().time() + 0.002)


async def note(store: Store, workspace_id: str, environment_id: str, worker_id: str) -> None:
    name, now = keys.digest(worker_id), clock.utcnow()

    def is_known(tx: Tx) -> bool:
        with suppress(NotFound):
            return _age(records.get(tx, Poller, key_of(environment_id, name))) < _NOTED_EVERY
        return False

    def write(tx: Tx) -> None:
        for poller in records.under(tx, Poller, [environment_id]):
            if _age(poller) > 10 * POLLING_SECONDS * clock.SECOND and poller.id != name:
                records.remove(tx, poller)
        records.put(tx, Poller(id=name, environment_id=environment_id, created_at=now, updated_at=now))

    if not await store.read(workspace_id, is_known):
        await store.write(workspace_id, write)


def stats(tx: Tx, environment_id: str) -> QueueStats:
    tickets, pollers = records.under(tx, Ticket, [environment_id]), records.under(tx, Poller, [environment_id])
    pending = sum(ticket.polled_at is not None for ticket in tickets)
    return QueueStats(
        depth=len(tickets) - pending,
        pending=pending,
        oldest_queued_at=tickets[0].created_at if tickets else None,
        workers_polling=sum(_age(poller) < POLLING_SECONDS * clock.SECOND for poller in pollers),
    )


def _on_offer(environment_id: str, reclaim_after: int, tx: Tx) -> list[Ticket]:
    oldest = records.page(tx, Ticket, Listing(_LOOKED_AT, order="asc"), parent_id=environment_id).items
    return [each for each in oldest if each.polled_at is None or clock.now() - each.polled_at >= reclaim_after]


def _hand_out(ticket: Ticket, key_id: str, tx: Tx) -> WorkShown | None:
    """None if another worker was quicker."""
    try:
        work = leases.lock(tx, ticket.environment_id, ticket.id)
        if records.get(tx, Ticket, ticket.key) != ticket:
            return None
    except NotFound:
        return None
    records.put(tx, ticket.model_copy(update={"polled_at": clock.now()}))
    token = tokens.new(tokens.WORK, tx.workspace_id, work.key)
    work = leases.save(tx, work, token_digest=keys.digest(token), key_id=key_id)
    return work.shown(secret=base64.urlsafe_b64encode(json.dumps({"sessions_token": token})).decode())


def _age(poller: Poller) -> int:
    return clock.now() - clock.to_micros(poller.updated_at)
