"""What a fresh session is told when it takes over from another."""

from collections.abc import Sequence

from corral.context import handoff
from corral.context.cutting import LARGEST_REPLACEMENT, REPLACEMENT_SHARE
from corral.context.handoff import Summary
from corral.context.transcript import Transcript
from corral.context.units import abridged, text_of
from corral.domain.events import Event
from corral.domain.events.context import HandedOff, Pinned, StateUpdated
from corral.domain.goal import GoalState

SMALLEST_BRIEFING = 1000


def room_for(transcript: Transcript) -> int:
    budget = transcript.setup.budget if transcript.setup else 0
    return int(min(max(budget * REPLACEMENT_SHARE, SMALLEST_BRIEFING), LARGEST_REPLACEMENT))


def brief(
    then: Transcript,
    now: Transcript,
    goal: str,
    summary: Summary,
    changed_files: Sequence[str],
    *,
    source_id: str,
    before_event_id: str | None,
) -> list[Event]:
    """`then` is the point handed off from. What has failed since is part of what was learned, so it comes too."""
    room, hidden = room_for(then), then.window.hidden_ids | now.window.hidden_ids
    written = summary.text or then.summary
    sections = {"Summary": [abridged(written, room * handoff.SUMMARY_SHARE)] if written else []}
    if not summary.text:
        messages = [note for note in reversed(then.window.notes("message")) if note.id not in hidden]
        sections["What the user asked, newest first"] = [
            f"- {abridged(text_of(note.content), room / 10)} [{note.id}]" for note in messages
        ]
    later = [fact for label, fact in now.ledger.failures.items() if then.ledger.failures.get(label) != fact]
    sections["Tried after this point, and failed"] = handoff.cited(later, hidden)
    sections |= handoff.digest(then.ledger, changed_files, hidden)
    opening = f"You take over from session {source_id}, and have its files. recall reaches the events cited here."
    text = f"{handoff.compose('handoff', opening, sections, room)}\n\nYour goal:\n{goal}"

    state = then.goal or GoalState()
    failures = list(dict.fromkeys([*state.known_failures, *(now.goal.known_failures if now.goal else ())]))
    state = state.model_copy(update={"objective": goal, "next_step": "", "known_failures": failures})
    recap = handoff.recap(state) if state != GoalState(objective=goal) else None
    handed_off = HandedOff(
        from_session_id=source_id,
        before_event_id=before_event_id,
        goal=goal,
        text=text,
        summary_fault=summary.fault,
        model_usage=summary.usage,
        private=summary.bill,
    )
    pins = [Pinned(text=pin.text) for pin in then.pins.values() if not pin.is_objective]
    return [handed_off, *pins, StateUpdated(state=state), *filter(None, [recap])]
