"""Tools with which a model looks after its own context."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.context_tools.ask_user import AskUser
from corral.features.context_tools.recall import Recall
from corral.features.context_tools.rewind import Rewind
from corral.features.context_tools.search_files import SearchFiles
from corral.features.context_tools.search_log import SearchLog
from corral.features.context_tools.toolset import ContextTools
from corral.features.context_tools.update_state import UpdateState


def feature(core: Core) -> Feature:
    pictures = core.pictures
    looking_back = Recall(pictures, core.store), SearchLog(pictures, core.store, core.search)
    return Feature(toolsets=[ContextTools([*looking_back, UpdateState(pictures), Rewind(pictures), AskUser(pictures)])])


def file_search(core: Core) -> Feature:
    """Apart from the others, since in a cluster it has to run where the files are."""
    return Feature(toolsets=[ContextTools([SearchFiles(core)])])
