"""Whose work a tool, a mount or a gate is doing."""

from dataclasses import dataclass, field

from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.environments import Environment


@dataclass(frozen=True, slots=True)
class Scope:
    """A thread, as its brain found it on waking."""

    workspace_id: str
    session_id: str
    thread_id: str
    epoch: int
    """Rises each time a brain takes the thread. Whoever has seen a higher one refuses this brain's work."""
    agent: SessionAgent
    environment: Environment
    work_order_id: str | None = field(default=None, kw_only=True)
    vault_ids: tuple[str, ...] = ()
    parent_id: str | None = None
    """The thread that this one works for. Its `agent` is then its own, and not the session's."""
