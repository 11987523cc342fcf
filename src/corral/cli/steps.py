"""From the step numbers that `corral log` shows to the events that the API takes."""

from corral.cli.reading.timeline import Timeline
from corral.cli.sessions import Session


def end_of(session: Session, step_or_id: str) -> str:
    """The id of a step's last event. An event's id stands for itself."""
    is_number = step_or_id.isdecimal() and len(step_or_id) < 10
    return str(Timeline(session).events(step_or_id)[-1]["id"]) if is_number else step_or_id
