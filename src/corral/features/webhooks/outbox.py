"""A delivery's rows. It is written in the transaction of its cause, so a crash neither loses nor invents one."""

from collections.abc import Sequence
from contextlib import suppress

from corral.domain import clock
from corral.domain.errors import Invalid, NotFound
from corral.domain.ids import new_id
from corral.features.webhooks import catalogue, endpoints, orders
from corral.features.webhooks.models import DAY_SECONDS, Attempt, Delivery, DeliveryStatus, Endpoint, Payload
from corral.store import Tx, jobs, records, sessions
from corral.store.notices import Notice
from corral.store.tx import Signal

DELIVER, FORGET = "deliver_webhook", "forget_webhook"
RETRY_SECONDS = (5, 60)
KEEP_SECONDS = 7 * DAY_SECONDS
ORGANIZATION = "corral"


def enqueue(tx: Tx, signals: Sequence[Signal]) -> None:
    if not (notices := list(catalogue.notices_in(signals))):
        return
    known = endpoints.of_workspace(tx)
    if any(endpoint.wants(name) for endpoint in known for name in orders.EVENTS):
        notices += orders.notices_in(tx, signals)
    for notice in notices:
        audience = [endpoint for endpoint in known if endpoint.wants(notice.type)]
        if audience and not _is_of_primary_thread(tx, notice):
            event = _event(tx, notice)
            for endpoint in audience:
                _post(tx, endpoint.id, event)


def resend(tx: Tx, endpoint_id: str, delivery_id: str) -> Delivery:
    """A new delivery of the same event."""
    endpoint, earlier = records.get(tx, Endpoint, endpoint_id), records.get(tx, Delivery, delivery_id)
    if earlier.endpoint_id != endpoint_id:
        raise NotFound(f"Endpoint {endpoint_id} has no delivery {delivery_id}.")
    if endpoint.status == "disabled":
        raise Invalid(f'Endpoint {endpoint_id} is disabled. Set its status to "enabled" first.')
    return _post(tx, endpoint_id, earlier.event)


def record(tx: Tx, delivery: Delivery, url: str, attempt: Attempt, *, fatal: bool) -> None:
    """After a fatal attempt there is no other, and the endpoint is disabled."""
    tried = len(delivery.attempts)
    delivery = delivery.model_copy(update={"attempts": [*delivery.attempts, attempt]})
    if attempt.error and not fatal and tried < len(RETRY_SECONDS):
        due_at = clock.now() + int(RETRY_SECONDS[tried] * clock.SECOND)
        jobs.schedule(tx, DELIVER, delivery.id, {"tried": tried + 1}, due_at=due_at)
        records.put(tx, delivery.touched(next_attempt_at=clock.to_datetime(due_at)))
        return
    close(tx, delivery, "failed" if attempt.error else "delivered")
    with suppress(NotFound):
        if (endpoint := records.lock(tx, Endpoint, delivery.endpoint_id)).url != url:
            return  # It was mended meanwhile.
        if attempt.error:
            endpoints.note_failure(tx, endpoint, attempt.error, fatal=fatal)
        else:
            endpoints.note_success(tx, endpoint)


def close(tx: Tx, delivery: Delivery, status: DeliveryStatus) -> None:
    jobs.schedule(tx, FORGET, delivery.id, due_at=clock.now() + int(KEEP_SECONDS * clock.SECOND))
    records.put(tx, delivery.touched(status=status, next_attempt_at=None))


def forget(tx: Tx, delivery_id: str) -> None:
    with suppress(NotFound):
        records.remove(tx, records.get(tx, Delivery, delivery_id))


def _is_of_primary_thread(tx: Tx, notice: Notice) -> bool:
    """The session's own events speak for that one."""
    thread_id = notice.details.get("session_thread_id")
    return thread_id is not None and thread_id == sessions.get(tx, notice.id).primary_thread_id


def _event(tx: Tx, notice: Notice) -> Payload:
    owners = {"organization_id": ORGANIZATION, "workspace_id": tx.workspace_id}
    data = {"type": notice.type, "id": notice.id, **notice.details, **owners}
    return Payload(id=new_id("event"), created_at=clock.utcnow(), data=data)


def _post(tx: Tx, endpoint_id: str, event: Payload) -> Delivery:
    now = clock.utcnow()
    delivery = Delivery(id=new_id("whdl"), created_at=now, updated_at=now, endpoint_id=endpoint_id, event=event)
    jobs.schedule(tx, DELIVER, delivery.id, {"tried": 0})
    return records.put(tx, delivery)
