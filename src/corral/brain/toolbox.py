"""The tools that a thread has: the agent's custom ones, and those that the toolsets offer."""

from collections.abc import Sequence
from typing import Any

from corral.brain import choosing
from corral.brain.deferral import deferred
from corral.brain.pictures import Picture
from corral.context.budget import working_budget
from corral.domain import hands
from corral.domain.calls import Conduct, Recovery
from corral.domain.events import Event
from corral.domain.events.calls import CustomToolUse, Use
from corral.domain.events.model import Setup
from corral.domain.messages import ToolSpec
from corral.domain.profile import Profile
from corral.domain.resources.environments import Environment
from corral.domain.resources.tools import CustomTool
from corral.domain.scope import Scope
from corral.ports import Call, Outcome, Tool, Toolset


class ClientTool(Tool):
    def __init__(self, declared: CustomTool, environment: Environment) -> None:
        # A worker may bring custom tools of its own.
        self.conduct = Conduct(recovery=Recovery.CLIENT, worker=environment.id if environment.is_self_hosted else None)
        self.spec = ToolSpec(declared.name, declared.description, declared.input_schema)
        self.permission = declared.permission_policy

    def use(self, **fields: Any) -> Use:
        return CustomToolUse(name=self.spec.name, **fields)

    async def run(self, call: Call) -> Outcome:
        # Reached only by a call that was made to a built-in tool, whose name a custom tool has since taken.
        return Outcome.error(f"The tool {self.spec.name} was replaced before this call could run.")


class Toolbox:
    def __init__(self, toolsets: Sequence[Toolset], scope: Scope) -> None:
        self._toolsets, self._scope = toolsets, scope
        self._custom = [
            ClientTool(tool, scope.environment) for tool in scope.agent.tools if isinstance(tool, CustomTool)
        ]
        self._notices: list[Event] = []
        self.tools: dict[str, Tool] = {}

    async def refresh(self, profile: Profile, picture: Picture) -> Setup:
        offers = [await toolset.offer(self._scope, profile) for toolset in self._toolsets]
        tools: dict[str, Tool] = {}
        for tool in (*self._custom, *(tool for offer in offers for tool in offer.tools)):
            if not isinstance(tools.get(hands.plain(tool.spec.name)), ClientTool):
                tools.setdefault(tool.spec.name, tool)
        agent = self._scope.agent
        shown = [tool for name, tool in tools.items() if not hands.is_of_further_hand(name)]
        if "find_tools" in agent.context_tools and "find_tools" not in tools:
            shown = deferred(shown, picture)
        self.tools = tools | {tool.spec.name: tool for tool in shown}
        self._notices += (event for offer in offers for event in offer.events)
        return Setup.model_construct(
            profile=profile,
            system="\n\n".join(
                filter(None, [agent.system, *(offer.prompt for offer in offers), choosing.prompt(self._scope)])
            ),
            tools=tuple(choosing.with_choice(tool.spec, tools, self._scope) for tool in shown),
            policy=(agent.context and agent.context.policy) or profile.context_policy,
            budget=working_budget(profile, agent.context),
        )

    def take_notices(self) -> list[Event]:
        notices, self._notices = self._notices, []
        return notices
