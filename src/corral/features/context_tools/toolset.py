"""Offers those of the context tools that an agent's settings name."""

from collections.abc import Sequence

from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features.context_tools.base import ContextTool
from corral.ports import Offer


class ContextTools:
    def __init__(self, tools: Sequence[ContextTool]) -> None:
        self._tools = tools

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        return Offer([tool.for_model(profile) for tool in self._tools if tool.name in scope.agent.context_tools])
