"""An agent's team, in the API's two forms. A member is a choice in a request, a reference when it is saved, and a
whole definition in a session."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, Literal, TypeAlias, TypeVar

from pydantic import Field

from corral.domain.lenience import Shorthand
from corral.domain.resources.common import Id, Name, Version
from corral.domain.wire import Wire

MOST_MEMBERS = 20
ADVISOR_NAME = "anthropic.advisor"

M = TypeVar("M")


class AgentReference(Wire):
    type: Literal["agent"]
    id: Id
    version: Version | None = None


class SelfReference(Wire):
    type: Literal["self"]


class Advisor(Wire):
    type: Literal["advisor"] = "advisor"
    model: Name


class Off(Wire):
    type: Literal["disabled"] = "disabled"


class Switch(Wire):
    type: Literal["enabled", "disabled"] = "enabled"


class AdvisorOn(Wire):
    type: Literal["enabled"]
    model: Name


class Coordinator(Wire, Generic[M]):
    type: Literal["coordinator"] = "coordinator"
    agents: list[M | Advisor]

    @property
    def members(self) -> list[M]:
        return [agent for agent in self.agents if not isinstance(agent, Advisor)]

    @property
    def advisor_model(self) -> str | None:
        return next((agent.model for agent in self.agents if isinstance(agent, Advisor)), None)

    @property
    def allows_inline(self) -> bool:
        return False

    def dump_with(self, change: Callable[[M], Any]) -> dict[str, Any]:
        """Its fields, with each member changed."""
        return {"type": self.type, "agents": [a if isinstance(a, Advisor) else change(a) for a in self.agents]}


class Subagents(Wire, Generic[M]):
    type: Literal["enabled"] = "enabled"
    inline_agents: Switch = Switch()
    predefined_agents: list[M] = Field(default_factory=list)


class Team(Wire, Generic[M]):
    type: Literal["multiagent_20261001"] = "multiagent_20261001"
    advisor: Annotated[AdvisorOn | Off, Field(discriminator="type")] = Off()
    subagents: Annotated[Subagents[M] | Off, Field(discriminator="type")]
    workflows: Off = Off()

    @property
    def members(self) -> list[M]:
        return [] if isinstance(self.subagents, Off) else self.subagents.predefined_agents

    @property
    def advisor_model(self) -> str | None:
        return None if isinstance(self.advisor, Off) else self.advisor.model

    @property
    def allows_inline(self) -> bool:
        return not isinstance(self.subagents, Off) and self.subagents.inline_agents.type == "enabled"

    def dump_with(self, change: Callable[[M], Any]) -> dict[str, Any]:
        if isinstance(self.subagents, Off):
            return dict(self)
        return dict(self) | {"subagents": dict(self.subagents) | {"predefined_agents": [*map(change, self.members)]}}


BARE_ID = Shorthand("id", type="agent")

MemberChoice: TypeAlias = AgentReference | SelfReference
_Choice = Annotated[MemberChoice, Field(discriminator="type"), BARE_ID]
_RosterEntry = Annotated[MemberChoice | Advisor, Field(discriminator="type"), BARE_ID]


class CoordinatorParams(Wire):
    type: Literal["coordinator"]
    agents: Annotated[list[_RosterEntry], Field(min_length=1, max_length=MOST_MEMBERS)]


class SubagentsParams(Wire):
    type: Literal["enabled"]
    inline_agents: Switch | None = None
    predefined_agents: Annotated[list[_Choice], Field(max_length=MOST_MEMBERS)] | None = None


class TeamParams(Wire):
    """A field that is left out keeps what is stored, and null restores its default."""

    type: Literal["multiagent_20261001"]
    advisor: Annotated[AdvisorOn | Off, Field(discriminator="type")] | None = None
    subagents: Annotated[SubagentsParams | Off, Field(discriminator="type")] | None = None
    workflows: Annotated[SubagentsParams | Off, Field(discriminator="type")] | None = None


MultiagentParams = Annotated[CoordinatorParams | TeamParams, Field(discriminator="type")]
