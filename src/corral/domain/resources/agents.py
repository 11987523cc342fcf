"""Agents: a model, a prompt and tools, kept in versions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints

from corral.domain.lenience import Shorthand
from corral.domain.resources.common import Description, Metadata, MetadataPatch, Name, Record, Version
from corral.domain.resources.multiagent import AgentReference, Coordinator, MultiagentParams, Team
from corral.domain.resources.skills import SkillRefs
from corral.domain.resources.tools import AgentTool, AgentToolset, McpServer
from corral.domain.wire import Wire

System = Annotated[str, StringConstraints(max_length=100_000)]
Tools = Annotated[list[AgentTool], Field(max_length=256)]
McpServers = Annotated[list[McpServer], Field(max_length=20)]


class Effort(Wire):
    type: Literal["low", "medium", "high", "xhigh", "max"]


class ModelConfig(Wire):
    id: Name
    effort: Annotated[Effort, Shorthand("type")] | None = None
    speed: Literal["standard", "fast"] | None = None
    inference_geo: Name | None = None


Model = Annotated[ModelConfig, Shorthand("id")]


class ServiceAccount(Wire):
    type: Literal["service_account"] = "service_account"


class AwsRole(Wire):
    type: Literal["aws_role"]
    role_arn: str


Identity = Annotated[ServiceAccount | AwsRole, Field(discriminator="type")]


ContextToolName = Literal["recall", "search_log", "update_state", "rewind", "find_tools", "search_files", "ask_user"]


class ContextConfig(Wire):
    """Corral's own field. What is left out comes from the model's profile."""

    policy: Name | None = None
    budget_tokens: Annotated[int, Field(ge=1000, lt=2**31)] | None = None
    tools: list[ContextToolName] | None = None


class AgentDefinition(Wire):
    """What an agent is, apart from where it is kept."""

    name: Name
    model: ModelConfig
    description: Description | None = None
    system: System | None = None
    tools: Tools = Field(default_factory=list)
    mcp_servers: McpServers = Field(default_factory=list)
    skills: SkillRefs = Field(default_factory=list)
    execution_identity: Identity = ServiceAccount()
    context: ContextConfig | None = Field(default=None, exclude_if=lambda config: config is None)

    @property
    def context_tools(self) -> Sequence[ContextToolName]:
        if self.context and self.context.tools is not None:
            return self.context.tools
        return ("recall", "search_log", "update_state", "find_tools") if self.tools else ()

    @property
    def toolset(self) -> AgentToolset | None:
        return next((tool for tool in self.tools if isinstance(tool, AgentToolset)), None)


class InlineAgent(AgentDefinition):
    """One that was defined for a single thread, and never saved."""

    type: Literal["inline"] = "inline"


class AgentSnapshot(AgentDefinition):
    """A saved agent, as it was at one version."""

    type: Literal["agent"] = "agent"
    id: str
    version: int

    @staticmethod
    def of(agent: "AgentSnapshot") -> "AgentSnapshot":
        """Without what a subclass adds."""
        return AgentSnapshot.model_construct(**{name: getattr(agent, name) for name in AgentSnapshot.model_fields})


class SessionAgent(AgentSnapshot):
    """A session's own copy of an agent, and of its team."""

    multiagent: Annotated[Coordinator[AgentSnapshot] | Team[AgentSnapshot], Field(discriminator="type")] | None = None

    @property
    def members(self) -> list[AgentSnapshot]:
        return self.multiagent.members if self.multiagent else []

    @property
    def models(self) -> list[ModelConfig]:
        """Its own, and those of its team."""
        advisor = self.multiagent and self.multiagent.advisor_model
        return [self.model, *(member.model for member in self.members), *([ModelConfig(id=advisor)] if advisor else ())]


class Agent(AgentSnapshot, Record):
    kind: ClassVar[str] = "agent"

    multiagent: Annotated[Coordinator[AgentReference] | Team[AgentReference], Field(discriminator="type")] | None = None
    metadata: dict[str, str]


class AgentVersion(Agent):
    """An agent as it was at one version."""

    kind: ClassVar[str] = "agent_version"

    @staticmethod
    def key_of(agent_id: str, version: int) -> str:
        return f"{agent_id}@{version}"

    @property
    def key(self) -> str:
        return self.key_of(self.id, self.version)

    @property
    def parent_id(self) -> str:
        return self.id

    @property
    def listed_at(self) -> datetime:
        return self.updated_at


class AgentChanges(Wire):
    """Fields that replace those of an agent. One that is left out keeps its value, and null clears it."""

    tools: Tools | None = None
    mcp_servers: McpServers | None = None
    model: Model | None = None
    context: ContextConfig | None = None


class AgentOverrides(AgentChanges):
    system: System | None = None
    skills: SkillRefs | None = None


class _AgentParams(AgentOverrides):
    description: Description | None = None
    multiagent: MultiagentParams | None = None
    execution_identity: Identity | None = None


class AgentCreate(_AgentParams):
    name: Name
    model: Model
    metadata: Metadata = Field(default_factory=dict)


class AgentUpdate(_AgentParams):
    version: Version | None = None
    name: Name | None = None
    metadata: MetadataPatch | None = None
