"""From a transcript to the next request, or to what has to happen first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from corral.context import handoff, tokens
from corral.context.cutting import FULLEST_AFTER_A_CUT, cut, limit_of
from corral.context.health import LOOP_STOP, LOOP_WARNING, health_of
from corral.context.load import load_of
from corral.context.needs import Cut, Halt, Log, Need, Search
from corral.context.policies import Policy
from corral.context.transcript import Transcript
from corral.context.units import Step, text_of
from corral.domain.collection import ContextPlan
from corral.domain.events.context import Appended, CompactionRequested, Masked
from corral.domain.messages import Message, ToolSpec

STEPS_BETWEEN_FRESH_STARTS = 20
RETRIEVED_SHARE = 0.1
QUERY_TOKENS = 150

_EVERYTHING = ContextPlan(keep_steps=0, summarise=True, digest=True)


@dataclass(frozen=True, slots=True)
class View:
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]


def project(transcript: Transcript, policy: Policy | None) -> View | Need:
    """The policy and the profile are those of the transcript's setup, which is in the log."""
    assert transcript.setup, "a request is configured before it is projected"
    need = _break_loop(transcript) or (policy and _collect(transcript, policy)) or _recap(transcript)
    return need or View(transcript.setup.system, transcript.setup.tools, tuple(transcript.window.messages))


def on_request(transcript: Transcript, request: CompactionRequested) -> Cut:
    """The cut for a compaction that a user asked for. If there is nothing to gain, it is empty."""
    reason = "compacted on request"
    chosen = cut(transcript, _EVERYTHING, reason) if transcript.window.steps() else None
    if not isinstance(chosen, Cut):
        chosen = Cut(None, [], [], 0, reason, summarise=False, digest=False)
    return replace(chosen, instructions=request.instructions, request_id=request.id, retrieve=transcript.retrieves)


def _break_loop(transcript: Transcript) -> Need | None:
    repeats = transcript.repeats
    if repeats.count >= LOOP_STOP:
        message = f"Stopped a loop: this call failed in the same way {repeats.count} times: {repeats.call}"
        return Halt("tool_use_limit_reached_error", message)
    if repeats.count < LOOP_WARNING or repeats.warned:
        return None
    warning = (
        f"You are in a loop: this call has failed in the same way {repeats.count} times: {repeats.call}\n"
        f"Try something different, or tell the user what blocks you. At {LOOP_STOP} the turn is stopped."
    )
    return Log([Appended(kind="loop_warning", text=warning)])


def _collect(transcript: Transcript, policy: Policy) -> Need | None:
    limit = limit_of(transcript)
    if transcript.tokens > limit:
        load = load_of(transcript, transcript.calibration.estimated(limit))
        plan = policy(load)
        maskable = {result.event_id for step in load.steps for result in step.results}
        if mask := [event_id for event_id in plan.mask if event_id in maskable]:
            return Log([Masked(event_ids=mask)])
        return cut(transcript, plan, "compacted to fit the budget")
    if _wants_fresh_start(transcript):
        fresh = cut(transcript, replace(_EVERYTHING, keep_steps=1), "a fresh start, for poor health")
        if isinstance(fresh, Cut):
            return fresh
    return _search(transcript, limit) if transcript.retrieval_due else None


def _wants_fresh_start(transcript: Transcript) -> bool:
    setup, clocks = transcript.setup, transcript.clocks
    due = setup and setup.profile.fresh_start and clocks.now - clocks.compacted >= STEPS_BETWEEN_FRESH_STARTS
    return bool(due) and health_of(transcript).status == "poor"


def _search(transcript: Transcript, limit: int) -> Search:
    window, goal = transcript.window, transcript.goal
    recent = [text_of(note.content) for note in window.notes("message")[-1:]]
    if window.units and isinstance(last := window.units[-1], Step):
        recent += [text_of(last.reply), *(" ".join(map(str, each.call.input.values())) for each in last.exchanges)]
    words = [*recent, *((goal.objective, goal.next_step) if goal else ())]
    in_view = {unit.id for unit in window.units} | {step.message_id or "" for step in window.steps()}
    in_view |= {id for step in window.steps() for each in step.exchanges for id in (each.call_id, each.result_id)}
    room = min(
        limit * RETRIEVED_SHARE, transcript.calibration.estimated(limit * FULLEST_AFTER_A_CUT) - transcript.estimate
    )
    query = "\n".join(tokens.head(part, QUERY_TOKENS) for part in words if part)
    return Search(query, frozenset(in_view | window.hidden_ids), int(room))


def _recap(transcript: Transcript) -> Need | None:
    setup, clocks = transcript.setup, transcript.clocks
    due = setup and clocks.now - clocks.recapped >= setup.profile.recap_steps
    return Log([recap]) if due and (recap := handoff.recap(transcript.goal)) else None
