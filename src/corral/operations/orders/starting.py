"""Putting a session under a work order."""

import math

from corral.domain import clock
from corral.domain.blocks import TextBlock
from corral.domain.errors import Invalid
from corral.domain.events.context import Lifted, Pinned
from corral.domain.events.inputs import UserMessage
from corral.domain.ids import new_id
from corral.domain.resources.orders import Order, Spend, StoredOrder
from corral.domain.resources.sessions import Budget, Money, RequiresAction
from corral.operations import self_hosted, send
from corral.operations.orders.fold import in_effect
from corral.operations.orders.tools import equipped
from corral.store import Tx, records, sessions, threads
from corral.store.sessions import SessionRow


def start(tx: Tx, session_id: str, order: Order, *, dry_run: bool = False) -> StoredOrder:
    """The session has to be idle. It keeps the order's tools and budget from here on."""
    session = send.lock_unarchived(tx, session_id)
    if session.status != "idle" or isinstance(session.standing.stop_reason, RequiresAction):
        raise Invalid(f"Session {session_id} is at work, so it cannot take an order. Send user.interrupt first.")
    self_hosted.check_order(tx, session.setup, order)
    if session.setup.work_order_id:
        earlier = records.get(tx, StoredOrder, session.setup.work_order_id)
        records.put(tx, earlier.model_copy(update={"last_seq": session.last_seq}))
    # The message starts the turn, and is what clients see. The model sees the pin in its place, and for good.
    message = UserMessage(content=[TextBlock(text=order.objective)])
    pin = Pinned(text=order.objective, supersedes=message.id, is_objective=True)
    now = clock.utcnow()
    stored = StoredOrder(
        id=new_id("order"),
        created_at=now,
        updated_at=now,
        session_id=session_id,
        order=order,
        dry_run=dry_run,
        spent_before=spent(session),
        first_seq=session.last_seq + 1,
    )
    changes = {"agent": equipped(session.setup.agent, order), "budget": _budget(session, order)}
    sessions.replace_setup(tx, session_id, session.setup.model_copy(update=changes | {"work_order_id": stored.id}))
    if session.last_seq:
        threads.claim(tx, session_id, session.primary_thread_id)  # A brain that lingers would know of no order.
    send.send(tx, session_id, [*_lifting_objective(tx, session), pin, message])
    return records.put(tx, stored)


def erase(tx: Tx, session_id: str) -> None:
    for stored in records.under(tx, StoredOrder, [session_id]):
        records.remove(tx, stored)


def spent(session: SessionRow) -> Spend:
    used = session.standing
    read = used.input_tokens + used.cache_read_tokens + used.cache_write_tokens
    return Spend(cost_usd=used.cost_usd, input_tokens=read, output_tokens=used.output_tokens)


def _lifting_objective(tx: Tx, session: SessionRow) -> list[Lifted]:
    """From the log, since a fork has its source's objective but not its order."""
    entries = in_effect(tx, session, ("corral.pinned",), 1, session.last_seq)
    pins = (Pinned.model_validate_json(entry.body) for entry in entries)
    return [Lifted(event_id=pin.id) for pin in pins if pin.is_objective][-1:]


def _budget(session: SessionRow, order: Order) -> Budget | None:
    own = session.setup.budget
    if order.limits.usd is None:
        return own
    cents = math.ceil(round((session.standing.cost_usd + order.limits.usd) * 100, 6))
    if own and not session.setup.work_order_id:  # An earlier order's budget was for that order.
        cents = min(cents, int(own.max_list_cost.amount))
    return Budget(type="limit", max_list_cost=Money(amount=str(cents)))
