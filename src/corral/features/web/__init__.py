"""`web_fetch` and `web_search`. They run in the server, so they need no sandbox."""

from collections.abc import Sequence

from corral.api.core import Core
from corral.features import Feature
from corral.features.web.settings import WebSettings
from corral.features.web.toolset import Web
from corral.hands import GrantSource


def feature(core: Core, settings: WebSettings, grants: Sequence[GrantSource]) -> Feature:
    return Feature(toolsets=[Web(settings, core.store, core.network, core.vaults, grants)])
