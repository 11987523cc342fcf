"""How the model is told of what arrives from outside its own steps."""

from html import escape

from corral.context.units import Content, Note, capped, content_of
from corral.domain.events.calls import Result
from corral.domain.events.context import Resumed
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.threads import MessageReceived
from corral.domain.messages import Text, ToolCall

STILL_RUNNING = (Text("[This call has not finished. Its result will come in a later message: do not repeat it.]"),)


def outcome(event: OutcomeDefined) -> Note:
    warning = "When you stop, a reviewer will check your work against this rubric:"
    text = f"{event.description}\n\n{warning}\n<rubric>\n{event.rubric.content}\n</rubric>"
    return Note(event.id, "message", (Text(text),))


def from_thread(event: MessageReceived, limit: int | None) -> Note:
    """To a child, its parent is the user."""
    if event.from_agent_name is None:
        return Note(event.id, "message", content_of(event.content))
    sender = f'agent="{escape(event.from_agent_name)}" thread_id="{event.from_session_thread_id}"'
    return Note(event.id, "report", _tagged("report", sender, capped(content_of(event.content), event.id, limit)))


def late_result(call: ToolCall, event: Result, limit: int | None) -> Note:
    about = f'tool="{escape(call.name)}" call="{escape(call.id)}"' + ' failed="true"' * event.is_error
    return Note(event.id, "late_result", _tagged("result", about, capped(content_of(event.content), event.id, limit)))


def ended_threads(event: Resumed) -> Note:
    text = f"These agents have been ended, and will send nothing more: {', '.join(event.ended_threads)}."
    return Note(event.id, "notice", (Text(text),))


def _tagged(tag: str, attributes: str, content: Content) -> Content:
    """The content cannot close its own tag, and so pass for the user's words."""
    inner = [Text(part.text.replace(f"</{tag}", f"<\\/{tag}")) if isinstance(part, Text) else part for part in content]
    return (Text(f"<{tag} {attributes}>"), *inner, Text(f"</{tag}>"))
