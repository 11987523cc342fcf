"""How a work order stands when its session goes idle. It takes a fold of the log, so it is done only on demand."""

from collections.abc import Iterator, Sequence

from corral.domain.resources.orders import StoredOrder
from corral.features.webhooks import catalogue
from corral.operations import orders
from corral.store import Tx, records, sessions
from corral.store.notices import Notice
from corral.store.tx import Signal

EVENTS = tuple(f"corral.order_{status}" for status in ("verified", "unverified", "failed", "needs_input"))


def notices_in(tx: Tx, signals: Sequence[Signal]) -> Iterator[Notice]:
    for session_id, entry in catalogue.logged(signals):
        if entry.type != "session.status_idle" or not (setup := sessions.get(tx, session_id).setup).work_order_id:
            continue
        progress = orders.progress(tx, records.get(tx, StoredOrder, setup.work_order_id))
        # A session can go on after its order has ended.
        if progress.ended_at == entry.at and (name := f"corral.order_{progress.status}") in EVENTS:
            details = {
                "work_order_id": setup.work_order_id,
                "session_id": session_id,
                "deployment_id": setup.deployment_id,
                "reason": progress.ending.reason if progress.ending else None,
            }
            yield Notice(name, setup.work_order_id, {key: value for key, value in details.items() if value})
