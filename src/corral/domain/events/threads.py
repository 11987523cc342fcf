"""What threads do to each other. Logging one of these carries it out, in the same transaction."""

from typing import Literal

from pydantic import Field

from corral.domain.blocks import Block
from corral.domain.events.base import Event
from corral.domain.resources.sessions import Assignment


class ThreadCreated(Event):
    type: Literal["session.thread_created"] = "session.thread_created"
    session_thread_id: str
    agent_name: str
    workflow_run_id: str | None = None
    assignment: Assignment | None = Field(default=None, exclude=True)
    """It goes into the thread's row, and is not kept with the event."""


class MessageSent(Event):
    type: Literal["agent.thread_message_sent"] = "agent.thread_message_sent"
    to_session_thread_id: str
    to_agent_name: str | None = None
    """None for the primary thread."""
    content: list[Block]


class MessageReceived(Event):
    type: Literal["agent.thread_message_received"] = "agent.thread_message_received"
    from_session_thread_id: str
    from_agent_name: str | None = None
    """None for the primary thread."""
    content: list[Block]


class Posted(Event):
    """Puts events into another thread's inbox, unseen by stock clients. They are logged when that thread takes them."""

    type: Literal["corral.posted"] = "corral.posted"
    to_session_thread_id: str
    events: tuple[Event, ...] = Field(default=(), exclude=True)


class TurnEnded(Event):
    """A tool's word that the model need not be asked again."""

    type: Literal["corral.turn_ended"] = "corral.turn_ended"
