"""Whose work a tool, a mount or a gate is doing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corral.domain.resources.agents import AgentDefinition, SessionAgent
from corral.domain.resources.environments import Environment
from corral.domain.resources.sessions import Assignment


@dataclass(frozen=True, slots=True)
class Scope:
    """A thread, as its brain found it on waking."""

    workspace_id: str
    session_id: str
    thread_id: str
    epoch: int
    """Rises each time a brain takes the thread. Whoever has seen a higher one refuses this brain's work."""
    session_agent: SessionAgent
    environment: Environment
    work_order_id: str | None = field(default=None, kw_only=True)
    hands: Mapping[str, Environment] = field(default_factory=dict, kw_only=True)
    """The further environments that the sandbox tools reach, by name."""
    vault_ids: tuple[str, ...] = ()
    parent_id: str | None = None
    assignment: Assignment | None = None
    """Only a child has these two."""

    @property
    def wake(self) -> tuple[str, str, int]:
        """A key for what is read once for each wake. It has the session, since a fork's children keep their ids."""
        return self.session_id, self.thread_id, self.epoch

    @property
    def agent(self) -> AgentDefinition:
        """The one that this thread runs."""
        return self.assignment.agent if self.assignment else self.session_agent
