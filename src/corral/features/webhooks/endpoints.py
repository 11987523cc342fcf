"""Making, changing and deleting endpoints, and disabling those that do not work."""

from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.ids import new_id
from corral.domain.resources.common import patched
from corral.features.webhooks import signing
from corral.features.webhooks.models import (
    Endpoint,
    EndpointCreate,
    EndpointDeleted,
    EndpointUpdate,
    EndpointWithSecret,
    Rotation,
)
from corral.net import Denied, Network, Unreachable
from corral.store import Tx, records, secrets
from corral.vault import Sealer

MOST_ENDPOINTS = 50
# Both must hold, so that neither a burst during a short outage nor two bad nights disable an endpoint.
FAILURES_TO_DISABLE, TIME_TO_DISABLE = 20, timedelta(days=1)

_HEALTHY = {"failures": 0, "failing_since": None}


async def check_address(network: Network, url: str) -> None:
    """Only an early warning, since a name can change its address. Each delivery is checked again."""
    parts = urlsplit(url)
    try:
        with suppress(Unreachable):
            if not (await network.route(parts.hostname or "")).is_private and parts.scheme == "http":
                raise Invalid("url: must begin with https://, unless the host has a private address")
    except Denied as error:
        raise Invalid(f"url: {error.message}") from None


def of_workspace(tx: Tx) -> list[Endpoint]:
    return records.under(tx, Endpoint, [""])


def any_wants(tx: Tx, name: str) -> bool:
    return any(endpoint.wants(name) for endpoint in of_workspace(tx))


def create(tx: Tx, sealer: Sealer, params: EndpointCreate) -> EndpointWithSecret:
    if len(of_workspace(tx)) >= MOST_ENDPOINTS:
        raise Invalid(f"A workspace has at most {MOST_ENDPOINTS} webhook endpoints. Delete one first.")
    now = clock.utcnow()
    endpoint = records.put(tx, Endpoint(id=new_id("whep"), created_at=now, updated_at=now, **dict(params)))
    return EndpointWithSecret(**dict(endpoint), secret=signing.issue(tx, sealer, endpoint.id))


def update(tx: Tx, endpoint_id: str, params: EndpointUpdate) -> Endpoint:
    old = records.lock(tx, Endpoint, endpoint_id)
    changes = params.model_dump(exclude_unset=True) | {"metadata": patched(old.metadata, params.metadata)}
    if cleared := [name for name, value in changes.items() if value is None and name != "description"]:
        raise Invalid(f"{cleared[0]}: cannot be cleared")
    if params.status not in (None, old.status):
        changes |= _HEALTHY | {"disabled_reason": None}
    return records.put(tx, old.touched(**changes))


def rotate(tx: Tx, sealer: Sealer, endpoint_id: str, params: Rotation) -> EndpointWithSecret:
    endpoint = records.put(tx, records.lock(tx, Endpoint, endpoint_id).touched())
    return EndpointWithSecret(**dict(endpoint), secret=signing.issue(tx, sealer, endpoint_id, params.overlap_seconds))


def delete(tx: Tx, endpoint_id: str) -> EndpointDeleted:
    """Its deliveries are left to their jobs."""
    records.remove(tx, records.lock(tx, Endpoint, endpoint_id))
    secrets.erase(tx, endpoint_id)
    return EndpointDeleted(id=endpoint_id)


def note_success(tx: Tx, endpoint: Endpoint) -> None:
    if endpoint.failures:
        records.put(tx, endpoint.touched(**_HEALTHY))


def note_failure(tx: Tx, endpoint: Endpoint, error: str, *, fatal: bool) -> None:
    now = clock.utcnow()
    failures, since = endpoint.failures + 1, endpoint.failing_since or now
    changes: dict[str, Any] = {"failures": failures, "failing_since": since}
    if fatal or (failures >= FAILURES_TO_DISABLE and now - since >= TIME_TO_DISABLE):
        reason = error if fatal else f"{failures} deliveries in a row have failed. The last: {error}"
        changes |= {"status": "disabled", "disabled_reason": reason}
    records.put(tx, endpoint.touched(**changes))
