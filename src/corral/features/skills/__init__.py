"""Skills: uploaded, built in or found in the workspace. The model sees a name and a description until it reads one."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.skills.mount import SkillMounts
from corral.features.skills.routes import routes
from corral.features.skills.toolset import SkillNotes


def feature(core: Core) -> Feature:
    mounts = SkillMounts(core.store, core.blobs, core.hands)
    return Feature(routes=[routes], mounts=[mounts], toolsets=[SkillNotes(mounts, core.instructions, core.pictures)])
