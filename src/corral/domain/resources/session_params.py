"""The requests that make, change and feed a session."""

from typing import Annotated, Literal

from pydantic import Field

from corral.domain.events.context import Words
from corral.domain.events.inputs import DefineOutcomeParams, InputParams, UserMessageParams
from corral.domain.hands import FurtherHands
from corral.domain.resources.agents import AgentChanges, AgentOverrides
from corral.domain.resources.common import Id, Metadata, MetadataPatch, Version
from corral.domain.resources.multiagent import BARE_ID, AgentReference
from corral.domain.resources.session_resources import ResourceParams
from corral.domain.resources.sessions import AsyncTools, Budget, Title
from corral.domain.wire import Wire


class AgentWithOverrides(AgentOverrides):
    type: Literal["agent_with_overrides"]
    id: Id
    version: Version | None = None


_InitialEvent = Annotated[UserMessageParams | DefineOutcomeParams, Field(discriminator="type")]


AgentChoice = Annotated[AgentReference | AgentWithOverrides, Field(discriminator="type"), BARE_ID]


class SessionCreate(Wire):
    agent: AgentChoice
    environment_id: Id
    hands: FurtherHands = Field(default_factory=dict)
    """Further environments, which the sandbox tools reach with `"hand": NAME`."""
    title: Title | None = None
    metadata: Metadata = Field(default_factory=dict)
    initial_events: Annotated[list[_InitialEvent], Field(max_length=50)] = Field(default_factory=list)
    resources: Annotated[list[ResourceParams], Field(max_length=1000)] = Field(default_factory=list)
    vault_ids: Annotated[list[Id], Field(max_length=50)] = Field(default_factory=list)
    directory_id: Id | None = None
    """An uploaded directory, whose files the session starts with in /workspace."""
    budget: Budget | None = None
    async_tools: AsyncTools = AsyncTools()


class SessionUpdate(Wire):
    title: Title | None = None
    metadata: MetadataPatch | None = None
    agent: AgentChanges | None = None
    budget: Budget | None = None
    vault_ids: list[str] | None = None


class SendEvents(Wire):
    events: Annotated[list[InputParams], Field(min_length=1, max_length=1000)]


class RewindParams(Wire):
    before_event_id: Id
    files: bool = True


class ForkParams(Wire):
    before_event_id: Id | None = None
    agent: AgentChoice | None = None
    environment_id: Id | None = None
    title: Title | None = None
    metadata: Metadata = Field(default_factory=dict)


class HandoffParams(ForkParams):
    goal: Words
