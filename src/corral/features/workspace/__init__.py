"""A session's files at any step: listed, compared, read, or opened in a shell."""

from corral.features import Feature
from corral.features.workspace.browsing import Browser
from corral.features.workspace.routes import routes_of
from corral.features.workspace.shells import Shells
from corral.hands import Hands


def workspace_feature(hands: Hands) -> Feature:
    shells = Shells(hands.errands)
    return Feature(routes=[routes_of(Browser(hands.checkpoints), shells)], close=shells.close)
