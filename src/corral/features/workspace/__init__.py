"""A session's files at any step: listed, compared, read, or opened in a shell."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.workspace.browsing import Browser
from corral.features.workspace.routes import routes_of
from corral.features.workspace.shells import Shells


def feature(core: Core) -> Feature:
    shells = Shells(core.hands.errands)
    return Feature(routes=[routes_of(Browser(core.checkpoints), shells)], close=shells.close)
