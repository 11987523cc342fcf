"""How any part says that something has happened, without knowing who cares. Webhooks pass notices on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corral.store.tx import Tx

TOPIC = "notices"


@dataclass(frozen=True, slots=True)
class Notice:
    type: str
    """One of the API's webhook events, or a name that begins with `corral.`."""
    id: str
    """Of the thing that it happened to."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Ids and states. They leave the server, so they hold nothing that a user or a model wrote."""


def post(tx: Tx, type: str, id: str, **details: str) -> None:
    tx.signal(TOPIC, Notice(type, id, details))
