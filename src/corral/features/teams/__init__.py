"""Delegation and advice. A child has a context of its own, and only its report enters its parent's."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.teams.reports import Reports
from corral.features.teams.toolset import TeamTools


def feature(core: Core) -> Feature:
    return Feature(toolsets=[TeamTools(core)], gates=[Reports(core.pictures)])
