"""Offers the web tools that an agent's toolset enables."""

import os
from collections.abc import Sequence
from typing import TypeVar

import structlog

from corral.domain.profile import Profile
from corral.domain.resources.tools import AgentToolset, WebFetchConfig, WebSearchConfig
from corral.domain.scope import Scope
from corral.features.web import services
from corral.features.web.fetch import Browser, Fetch
from corral.features.web.search import Search
from corral.features.web.settings import WebSettings
from corral.hands.grants import GrantSource, granted
from corral.net import Network
from corral.ports import Offer, Tool
from corral.store import Store
from corral.vault import Vaults

C = TypeVar("C", WebFetchConfig, WebSearchConfig)

logger = structlog.get_logger()


class Web:
    def __init__(
        self, settings: WebSettings, store: Store, network: Network, vaults: Vaults, grants: Sequence[GrantSource]
    ) -> None:
        self._browser, self._vaults, self._grants = Browser(store, network), vaults, grants
        self._search: tuple[services.Service, float] | None = None
        if (search := settings.web_search) and (obstacle := settings.search_obstacle(os.environ)):
            logger.warning("web_search is not offered", reason=obstacle)
        elif search:
            self._search = services.connect(search, network.settings, os.environ), search.price

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if not (toolset := scope.agent.toolset):
            return Offer()
        tools: list[Tool] = []
        if fetch := _enabled(toolset, WebFetchConfig, "web_fetch"):
            tools.append(Fetch(self._browser, self._secrets, fetch, profile))
        if self._search and (search := _enabled(toolset, WebSearchConfig, "web_search")):
            tools.append(Search(*self._search, self._secrets, search, profile))
        return Offer(tools)

    async def _secrets(self, scope: Scope) -> list[str]:
        grant = await granted(self._grants, scope.workspace_id, scope.session_id)
        return [*grant.values(), *await self._vaults.secrets(scope.workspace_id, scope.vault_ids)]


def _enabled(toolset: AgentToolset, kind: type[C], name: str) -> C | None:
    if not (config := toolset.config(name)).enabled:
        return None
    return config if isinstance(config, kind) else kind.model_validate({"name": name, "type": name, **dict(config)})
