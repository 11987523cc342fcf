"""What checkpoints read from a session's log, and add to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from corral.domain import json
from corral.domain.errors import Conflict
from corral.domain.events.checkpoints import Checkpointed
from corral.hands.node import ONLY_NODE
from corral.store import Tx, checkpoints, homes, placements, sessions
from corral.store.append import announce
from corral.store.checkpoints import Checkpoint
from corral.store.log import Entry

MOST_LOST_CALLS = 20

_HAND = "default"


class Overtaken(Conflict):
    def __init__(self) -> None:
        super().__init__("The session's sandbox was replaced, or rewound, while its files were being saved. Try again.")


@dataclass(frozen=True, slots=True)
class Moment:
    """How a session stood before a scan began."""

    latest: Checkpoint | None
    incarnation: str | None
    last_seq: int | None
    """0 for the files that it starts with. None just after a call, whose result says what the scan covers."""


def moment(tx: Tx, session_id: str) -> Moment:
    last_seq, placed = sessions.get(tx, session_id).last_seq, placements.get(tx, session_id, _HAND)
    return Moment(checkpoints.latest(tx, session_id), placed.incarnation if placed else None, last_seq)


def record(
    tx: Tx,
    session_id: str,
    node: str,
    then: Moment,
    call_id: str | None,
    new: Checkpoint,
    changes: int,
    error: str | None,
) -> Checkpoint:
    """Sets `covers`. Raises `Overtaken` if the scan may have seen files that are not the log's."""
    sessions.lock(tx, session_id)
    now = moment(tx, session_id)
    if id_of(now.latest) != id_of(then.latest) or now.incarnation not in (None, then.incarnation):
        raise Overtaken
    if node != ONLY_NODE and (home := homes.get(tx, session_id)) and home.node != node:
        raise Overtaken
    if then.last_seq != 0:
        # The log may be well into the next step by now, so its end would claim too much.
        answered = checkpoints.answered_at(tx, session_id, call_id) if call_id else None
        new = replace(new, covers=max(answered or then.last_seq or now.last_seq or 0, _covers(now.latest)))
    checkpoints.add(tx, session_id, new)
    event = Checkpointed(id=new.id, covers=new.covers, changes=changes, inexact=list(new.inexact), error=error)
    announce(tx, session_id, [event])
    return new


def loss(newest_first: Sequence[Entry]) -> str:
    """What to tell the model."""
    calls = "; ".join(_described(call) for call in reversed(newest_first))
    others = ", and perhaps earlier ones," if len(newest_first) >= MOST_LOST_CALLS - 1 else ""
    return (
        "The sandbox's files were lost, and have been restored from the last checkpoint. "
        f"Whatever these calls{others} wrote is gone: {calls}."
    )


def id_of(checkpoint: Checkpoint | None) -> str | None:
    return checkpoint.id if checkpoint else None


def _covers(checkpoint: Checkpoint | None) -> int:
    return checkpoint.covers if checkpoint else 0


def _described(call: Entry) -> str:
    use = json.loads(call.body)
    subject = str(use["input"].get("command") or use["input"].get("file_path") or "")
    return f"{use['name']} {json.text(subject[:200])} ({call.id})"
