"""Delegation and advice. A child has a context of its own, and only its report enters its parent's."""

from corral.api.core import Core
from corral.domain.profile import Profile as Profile
from corral.domain.scope import Scope as Scope
from corral.features import Feature
from corral.features.teams import roster as roster
from corral.features.teams.advisor import Consult as Consult
from corral.features.teams.delegation import CreateAgent as CreateAgent
from corral.features.teams.delegation import ListAgents as ListAgents
from corral.features.teams.delegation import SendToAgent as SendToAgent
from corral.features.teams.reports import CHILD_PROMPT as CHILD_PROMPT
from corral.features.teams.reports import Reports
from corral.features.teams.reports import SendToParent as SendToParent
from corral.features.teams.toolset import TeamTools
from corral.ports import Offer as Offer
from corral.ports import Tool as Tool


def feature(core: Core) -> Feature:
    return Feature(toolsets=[TeamTools(core)], gates=[Reports(core.pictures)])
