"""A few steps of a log, from anywhere in it, at a cost that does not grow with its length."""

from typing import Annotated

from pydantic import Field
from sqlalchemy import ColumnElement, and_, or_, select

from corral.api import rendering
from corral.api.queries import CommonQuery
from corral.domain import json
from corral.domain.errors import NotFound
from corral.domain.events.calls import Result, Use
from corral.domain.json import JsonObject
from corral.domain.wire import Wire
from corral.features.timeline.outline import Outline
from corral.search.contents import types_of
from corral.store import Tx, inbox, log
from corral.store.log import Entry
from corral.store.tables import events
from corral.store.tx import owned

StepNumber = Annotated[int, Field(ge=0, lt=2**31)]

_CALLS, _RESULTS = types_of(Use), types_of(Result)
_ENTRIES = select(*(events.c[name] for name in Entry._fields)).where(owned(events, "session_id"))
# Inside a JSON string these quotes would be escaped, so no tool's output can match.
_FAILED = and_(events.c.type.in_(sorted(_RESULTS)), events.c.body.contains('"is_error":true', autoescape=True))
_PROBLEMS = select(events.c.seq).where(owned(events, "session_id"), or_(events.c.type == "session.error", _FAILED))


class StepQuery(CommonQuery):
    thread_id: str | None = Field(None, description="Default: the primary thread.")
    first: StepNumber | None = Field(None, description="Start with this step.")
    last: StepNumber | None = Field(None, description="End with this step. Default: the latest.")
    around: str | None = Field(None, description="Have the step of this event in the middle.")
    problems: bool = Field(False, description="Only steps with an error or a failed call, up to `last`.")
    limit: Annotated[int, Field(ge=1, le=200)] = 40


class Step(Wire):
    number: int
    undone: bool = Field(description="Whether a rewind has taken it back.")
    events: list[JsonObject] = Field(description="From its first event up to the next step's first.")


class Steps(Wire):
    data: list[Step]
    thread_id: str
    total: int
    earlier: int | None = Field(description="The `last` that gives the page before this one.")
    answers: list[JsonObject] = Field(description="What these steps' calls got on a later page, or in another thread.")
    queued: list[JsonObject] = Field(description="Input that the thread has not taken yet.")


def thread_of(session_id: str, query: StepQuery, tx: Tx) -> str | None:
    """An event that only a child's log has is shown in that log."""
    entry = log.find(tx, session_id, query.around) if query.around and not query.thread_id else None
    return entry.thread_id if entry and not entry.in_primary_log else query.thread_id


def page(outline: Outline, query: StepQuery, tx: Tx) -> Steps:
    last = min(outline.total, outline.total if query.last is None else query.last)
    numbers, earlier = (_problem_steps if query.problems else _adjacent_steps)(tx, outline, query, last)
    queued = inbox.pending(tx, outline.session_id, outline.thread.id)
    steps = [_step(tx, outline, number) for number in numbers]
    return Steps(
        data=steps,
        thread_id=outline.thread.id,
        answers=_answers_elsewhere(tx, outline, steps),
        total=outline.total,
        earlier=earlier,
        queued=[_without_media(event.model_dump(mode="json")) for event in queued],
    )


def _adjacent_steps(tx: Tx, outline: Outline, query: StepQuery, last: int) -> tuple[list[int], int | None]:
    """The page's numbers, and the last of the page before. Step 0 comes with step 1, and takes none of the limit."""
    first = query.first
    if query.around:
        first = max(0, outline.step_of(_seq_of(tx, outline, query.around)) - query.limit // 2)
    elif first is None:
        first = max(0, last - query.limit + 1)
    if first == 1 and query.first is None:
        first = 0
    numbers = list(range(first, min(last + 1, max(first, 1) + query.limit)))
    return numbers, first - 1 if first and numbers else None


def _problem_steps(tx: Tx, outline: Outline, query: StepQuery, last: int) -> tuple[list[int], int | None]:
    found = _with_problems(tx, outline, last, query.limit + 1)
    return sorted(found[: query.limit]), found[-1] if len(found) > query.limit else None


def _step(tx: Tx, outline: Outline, number: int) -> Step:
    seqs = outline.seqs_of(number)
    query = _ENTRIES.where(_audience(outline), events.c.seq >= seqs.start, events.c.seq < seqs.stop)
    entries = map(Entry._make, tx.run(query.order_by(events.c.seq), the_session_id=outline.session_id))
    return Step(
        number=number,
        undone=number > 0 and not any(seqs.start in stretch for stretch in outline.in_effect),
        events=list(map(_shown, entries)),
    )


def _answers_elsewhere(tx: Tx, outline: Outline, steps: list[Step]) -> list[JsonObject]:
    open_calls: dict[str, int] = {}
    for step in steps:
        for event in step.events:
            if event["type"] in _CALLS:
                open_calls[event["id"]] = outline.starts[step.number]
            elif event["type"] in _RESULTS:
                open_calls.pop(next((event[name] for name in event if name.endswith("tool_use_id")), ""), None)
    if not open_calls:
        return []
    query = _ENTRIES.where(events.c.seq > min(open_calls.values()), events.c.refers_to.in_(open_calls))
    return [_shown(Entry._make(row)) for row in tx.run(query.order_by(events.c.seq), the_session_id=outline.session_id)]


def _with_problems(tx: Tx, outline: Outline, last: int, count: int) -> list[int]:
    """The latest comes first."""
    query = _PROBLEMS.where(_audience(outline)).order_by(events.c.seq.desc()).limit(1)
    found: list[int] = []
    before = outline.seqs_of(last).stop
    while len(found) < count:
        if not (seq := tx.run(query.where(events.c.seq < before), the_session_id=outline.session_id).scalar()):
            break
        found.append(outline.step_of(seq))
        before = outline.starts[found[-1]]
    return found


def _audience(outline: Outline) -> ColumnElement[bool]:
    return events.c.thread_id == outline.thread.id if outline.thread.parent_id else events.c.in_primary_log


def _seq_of(tx: Tx, outline: Outline, event_id: str) -> int:
    if entry := log.find(tx, outline.session_id, event_id):
        return entry.seq
    raise NotFound(f"There is no event {event_id[:80]!r} in the log of session {outline.session_id!r}.")


def _shown(entry: Entry) -> JsonObject:
    return _without_media(json.loads(rendering.event(entry, extensions=True)))


def _without_media(event: JsonObject) -> JsonObject:
    """A page of screenshots would be many megabytes. Each has a route of its own."""
    for block in event["content"] if isinstance(event.get("content"), list) else ():
        if isinstance(source := block.get("source"), dict) and source["type"] == "blob":
            block["source"] = {"type": "stored", "media_type": source["media_type"]}
    return event
