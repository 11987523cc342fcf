"""Gathers all sessions' appends under one topic. Only the node that commits one hears of it, so it counts once."""

from collections.abc import Sequence
from typing import NamedTuple

from corral.store import Tx, log
from corral.store.log import Entry
from corral.store.tx import Signal

TOPIC = "telemetry"

_OF_A_LOG = log.topic("")


class Commit(NamedTuple):
    workspace_id: str
    session_id: str
    entries: list[Entry]


def pass_on(tx: Tx, signals: Sequence[Signal]) -> None:
    for topic, message in signals:
        if isinstance(message, list) and topic.startswith(_OF_A_LOG):
            tx.signal(TOPIC, Commit(tx.workspace_id, topic.removeprefix(_OF_A_LOG), message))
