"""Tools with which a model looks after its own context."""

from collections.abc import Sequence

from corral.api.core import Core
from corral.brain.pictures import Pictures
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features import Feature
from corral.features.context_tools.ask_user import AskUser
from corral.features.context_tools.base import ContextTool
from corral.features.context_tools.recall import Recall
from corral.features.context_tools.rewind import Rewind
from corral.features.context_tools.search_files import SearchFiles
from corral.features.context_tools.search_log import SearchLog
from corral.features.context_tools.update_state import UpdateState
from corral.ports import Offer
from corral.search import LogSearch
from corral.store import Store


class _Toolset:
    def __init__(self, tools: Sequence[ContextTool]) -> None:
        self._tools = tools

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        return Offer([tool.for_model(profile) for tool in self._tools if tool.name in scope.agent.context_tools])


def feature(pictures: Pictures, store: Store, search: LogSearch) -> Feature:
    looking_back = Recall(pictures, store), SearchLog(pictures, store, search)
    return Feature(toolsets=[_Toolset([*looking_back, UpdateState(pictures), Rewind(pictures), AskUser(pictures)])])


def file_search(core: Core) -> Feature:
    return Feature(toolsets=[_Toolset([SearchFiles(core)])])
