"""Finding sessions as people look for them: by whether they need someone, and by words."""

from typing import Literal

from sqlalchemy import ColumnElement, and_, exists, func, or_, select

from corral.domain import json
from corral.store.tables import UNSETTLED, events, sessions, threads

State = Literal["waiting", "running", "failed", "done"]

AT_WORK = ("running", "rescheduling")

_QUESTION = "corral.question_asked"
_AFTER_A_QUESTION = 200
"""How many events may follow a question before it is no longer looked for."""


def in_state(state: State) -> ColumnElement[bool]:
    idle, running = sessions.c.status == "idle", sessions.c.status.in_(AT_WORK)
    waits = or_(_stopped_by("requires_action", "budget_reached"), _has_asked())
    failed = _stopped_by("retries_exhausted", "refusal")
    return {
        "waiting": and_(UNSETTLED, or_(and_(idle, waits), and_(running, _has_a_waiting_child()))),
        "running": and_(UNSETTLED, running),
        "failed": and_(UNSETTLED, idle, failed),
        "done": and_(idle, ~or_(waits, failed)),
    }[state]


def mentions(text: str) -> ColumnElement[bool]:
    """In its id, its title or a value of its metadata."""
    written = json.text(text)[1:-1].replace("/", "//").replace("%", "/%").replace("_", "/_")
    # A setup starts with its agent, whose prompt and tools are not to be searched.
    labelled = func.lower(sessions.c.setup).like(
        func.lower(f'%"environment_id":"%"title":%{written}%,"vault_ids":%'), "/"
    )
    return or_(labelled, sessions.c.id.contains(text, autoescape=True))


def _stopped_by(*reasons: str) -> ColumnElement[bool]:
    return or_(*(sessions.c.standing.contains(f'"stop_reason":{{"type":"{reason}"') for reason in reasons))


def _has_asked() -> ColumnElement[bool]:
    """A question ends its turn like any answer, so only the log tells."""
    latest = (
        select(events.c.type)
        .where(events.c.workspace_id == sessions.c.workspace_id, events.c.session_id == sessions.c.id)
        .where(events.c.seq > sessions.c.last_seq - _AFTER_A_QUESTION)
        .where(events.c.type.in_((_QUESTION, "user.message", "user.interrupt", "corral.rewound")))
        .order_by(events.c.seq.desc())
        .limit(1)
    )
    return and_(sessions.c.setup.contains('"ask_user"'), func.coalesce(latest.scalar_subquery(), "") == _QUESTION)


def _has_a_waiting_child() -> ColumnElement[bool]:
    return exists().where(
        threads.c.workspace_id == sessions.c.workspace_id,
        threads.c.session_id == sessions.c.id,
        threads.c.parent_id.is_not(None),
        threads.c.standing.contains('"status":"idle"'),
        threads.c.standing.contains('"stop_reason":{"type":"requires_action"'),
    )
