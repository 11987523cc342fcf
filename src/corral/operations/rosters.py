"""An agent's team: checked and pinned when the agent is saved, and filled in when a session starts."""

from collections.abc import Callable
from typing import Any

from corral.domain.errors import Invalid, NotFound, Unsupported
from corral.domain.resources.agents import Agent, AgentSnapshot, SessionAgent
from corral.domain.resources.multiagent import (
    Advisor,
    AgentReference,
    Coordinator,
    CoordinatorParams,
    MemberChoice,
    MultiagentParams,
    Off,
    SelfReference,
    Subagents,
    SubagentsParams,
    Switch,
    Team,
    TeamParams,
)

Saved = Coordinator[AgentReference] | Team[AgentReference]
Find = Callable[[str, int | None], Agent]
"""Gets an agent by id and version."""


def saved(params: MultiagentParams | None, owner: Agent, find: Find) -> Saved | None:
    """`owner` has the team that is being replaced or merged into."""
    if params is None:
        return None
    team = _coordinator(params, owner, find) if isinstance(params, CoordinatorParams) else _team(params, owner, find)
    ids = [member.id for member in team.members]
    if repeated := [each for each in ids if ids.count(each) > 1]:
        raise Invalid(f"multiagent: {'self' if repeated[0] == owner.id else repeated[0]} is listed more than once")
    return team


def with_self_at(team: Saved | None, owner_id: str, version: int) -> Saved | None:
    """`self` is pinned anew with each version, or an agent's copies would lag behind it."""

    def moved(member: AgentReference) -> AgentReference:
        return member.model_copy(update={"version": version}) if member.id == owner_id else member

    return team and team.model_validate(team.dump_with(moved))


def for_session(
    agent: AgentSnapshot, team: Saved | Coordinator[AgentSnapshot] | Team[AgentSnapshot] | None, find: Find
) -> SessionAgent:
    """`agent` has the session's own changes, and so does `self`."""

    def whole(member: AgentReference | AgentSnapshot) -> AgentSnapshot:
        if member.id == agent.id:
            return AgentSnapshot.of(agent)
        return member if isinstance(member, AgentSnapshot) else AgentSnapshot.of(find(member.id, member.version))

    return SessionAgent(**dict(AgentSnapshot.of(agent)), multiagent=team.dump_with(whole) if team else None)


def _coordinator(params: CoordinatorParams, owner: Agent, find: Find) -> Saved:
    if sum(isinstance(entry, Advisor) for entry in params.agents) > 1:
        raise Invalid("multiagent.agents: at most one advisor is allowed")
    entries = [entry if isinstance(entry, Advisor) else _pinned(entry, owner, find) for entry in params.agents]
    return Coordinator[AgentReference](agents=entries)


def _team(params: TeamParams, owner: Agent, find: Find) -> Saved:
    if isinstance(params.workflows, SubagentsParams):
        raise Unsupported('workflow programs. Leave multiagent.workflows out, or set it to {"type": "disabled"}')
    default = Team[AgentReference](subagents=Subagents[AgentReference]())
    old = owner.multiagent if isinstance(owner.multiagent, Team) else default
    changes: dict[str, Any] = {}
    if "advisor" in params.model_fields_set:
        changes["advisor"] = params.advisor or Off()
    if "subagents" in params.model_fields_set:
        changes["subagents"] = _subagents(params.subagents, old.subagents, owner, find)
    return old.model_copy(update=changes)


def _subagents(
    params: SubagentsParams | Off | None, old: Subagents[AgentReference] | Off, owner: Agent, find: Find
) -> Subagents[AgentReference] | Off:
    if not isinstance(params, SubagentsParams):
        return params or Subagents[AgentReference]()
    changes: dict[str, Any] = {}
    if "inline_agents" in params.model_fields_set:
        changes["inline_agents"] = params.inline_agents or Switch()
    if "predefined_agents" in params.model_fields_set:
        changes["predefined_agents"] = [_pinned(choice, owner, find) for choice in params.predefined_agents or ()]
    new = (Subagents[AgentReference]() if isinstance(old, Off) else old).model_copy(update=changes)
    if new.inline_agents.type == "disabled" and not new.predefined_agents:
        raise Invalid("multiagent.subagents: predefined_agents cannot be empty while inline_agents is disabled")
    return new


def _pinned(choice: MemberChoice, owner: Agent, find: Find) -> AgentReference:
    if isinstance(choice, SelfReference) or choice.id == owner.id:
        return AgentReference(type="agent", id=owner.id, version=owner.version)
    try:
        member = find(choice.id, choice.version)
    except NotFound as error:
        raise Invalid(f"multiagent: {error.message}") from None
    if member.archived_at:
        raise Invalid(f"multiagent: {member.id} is archived")
    if member.multiagent:
        raise Invalid(f"multiagent: {member.id} has a team of its own, and delegation is only one level deep")
    return AgentReference(type="agent", id=member.id, version=member.version)
