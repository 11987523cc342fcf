"""Offers a coordinator the tools that its team calls for, and a child the one with which it reports."""

from corral.api.core import Core
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features.teams import roster
from corral.features.teams.advisor import Consult
from corral.features.teams.delegation import CreateAgent, ListAgents, SendToAgent
from corral.features.teams.reports import CHILD_PROMPT, SendToParent
from corral.ports import Offer, Tool


class TeamTools:
    def __init__(self, core: Core) -> None:
        create = CreateAgent(core.store, core.models, core.pictures)
        self._delegation = create, SendToAgent(core.store), ListAgents(core.store)
        self._consult = Consult(core.pictures, core.models)

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if scope.assignment:
            is_member = scope.assignment.role == "member"
            return Offer([SendToParent().for_model(profile)], CHILD_PROMPT) if is_member else Offer()
        if not (team := scope.session_agent.multiagent):
            return Offer()
        delegates = bool(team.members) or team.allows_inline
        tools: list[Tool] = [tool.for_model(profile) for tool in self._delegation] if delegates else []
        if team.advisor_model:
            tools.append(self._consult.for_model(profile))
        return Offer(tools, roster.prompt(scope.session_agent) if delegates else "")
