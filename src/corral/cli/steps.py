"""From the step numbers that `corral log` shows to the events that the API takes."""

from corral.cli.failure import Usage
from corral.cli.sessions import Session
from corral.cli.transcript import Transcript
from corral.domain.json import JsonObject


def events_of(session: Session, step: int) -> list[JsonObject]:
    """A step's message, calls and results, in order."""
    transcript, found = Transcript(), []
    for event in session.history():
        transcript.add(event)
        if transcript.step > step:
            break
        if transcript.step == step and event["type"].endswith((".message", "tool_use", "tool_result")):
            found.append(event)
    if not found:
        raise Usage(f"Session {session.handle} has no step {step}. `corral log` shows its steps.")
    return found


def end_of(session: Session, step_or_id: str) -> str:
    """The id of a step's last event. An event's id stands for itself."""
    is_number = step_or_id.isdecimal() and len(step_or_id) < 10
    return str(events_of(session, int(step_or_id))[-1]["id"]) if is_number else step_or_id
