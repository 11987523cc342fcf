"""AGENTS.md as a router: a project's guide comes first, and a folder's when the agent first touches that folder."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.guides.toolset import Guides


def feature(core: Core) -> Feature:
    return Feature(toolsets=[Guides(core.instructions, core.pictures)])
