"""Queues work in the transaction of its cause, and clears it away with its session or environment."""

from collections.abc import Sequence
from contextlib import suppress

from corral.domain.errors import NotFound
from corral.domain.resources.environments import Environment
from corral.features.workers import calls, leases
from corral.features.workers.models import EnvironmentKey, Poller, Work
from corral.operations import self_hosted
from corral.store import Tx, log, records, sessions
from corral.store.tx import Signal

_LOG = log.topic("")


def observe(tx: Tx, signals: Sequence[Signal]) -> None:
    """It asks the database nothing about a step that has no call for a worker."""
    for topic, message in signals:
        match message:
            case list() if topic.startswith(_LOG):
                for environment_id in dict.fromkeys(filter(None, map(calls.worker_of, message))):
                    leases.need(tx, environment_id, topic.removeprefix(_LOG))
            case sessions.Change("created" | "addressed", session):
                # A session's own worker gets ready while the model thinks. A further hand waits for its first call.
                with suppress(NotFound):
                    if self_hosted.applies(tx, session.setup):
                        leases.need(tx, session.setup.environment_id, session.id)
            case sessions.Change(verb, session):
                for work in filter(None, (leases.find(tx, each, session.id) for each in session.setup.environments)):
                    if verb == "deleted":
                        leases.erase(tx, work)
                    else:
                        leases.stop(tx, work, force=False)
            case records.Change("deleted", Environment(is_self_hosted=True) as environment):
                _erase_all(tx, environment.id)


def _erase_all(tx: Tx, environment_id: str) -> None:
    for work in records.under(tx, Work, [environment_id]):
        leases.erase(tx, work)
    for kind in (EnvironmentKey, Poller):
        for record in records.under(tx, kind, [environment_id]):
            records.remove(tx, record)
