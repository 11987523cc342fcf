"""Skills: folders of instructions and scripts, kept in versions, which an agent reads when a task calls for one."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from corral.domain import clock
from corral.domain.lenience import FilledIn
from corral.domain.resources.common import Id, Record

LATEST = "latest"
BUILT_IN = ("docx", "pdf", "pptx", "xlsx")


def _or_latest(version: Any) -> Any:
    return LATEST if version is None else version


class SkillRef(FilledIn):
    """How an agent names a skill."""

    filled_in = ("version",)

    type: Literal["anthropic", "custom"]
    skill_id: Id
    version: Annotated[Id, BeforeValidator(_or_latest)] = LATEST


SkillRefs = Annotated[list[SkillRef], Field(max_length=500)]


class Skill(Record):
    kind: ClassVar[str] = "skill"

    name: str
    display_name: str
    latest_version_id: str
    latest_number: str


class SkillVersion(Record):
    kind: ClassVar[str] = "skill_version"

    skill_id: str
    name: str
    description: str
    digest: str
    """The blob that holds its files, as a zip with one top folder."""

    @property
    def parent_id(self) -> str:
        return self.skill_id

    @property
    def number(self) -> str:
        """What older SDKs know it by."""
        return str(clock.to_micros(self.created_at))
