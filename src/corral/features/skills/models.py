"""Skills as the API shows them, today and to the SDKs that send the header of its first beta."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Generic, Literal, Self, TypeVar

from fastapi import Depends, Request

from corral.domain.resources.common import Page
from corral.domain.resources.skills import BUILT_IN, Skill, SkillVersion
from corral.domain.wire import Wire

LEGACY_FLAG = "skills-2025-10-02"

T = TypeVar("T")
Origin = Literal["custom", "anthropic"]


class Source(Wire):
    type: Origin


class _Skill(Wire):
    type: Literal["skill"] = "skill"
    id: str
    created_at: datetime
    updated_at: datetime


class SkillShown(_Skill):
    display_name: str
    latest_version_id: str
    source: Source


class LegacySkill(_Skill):
    display_title: str
    latest_version: str | None
    source: Origin


class VersionShown(Wire):
    type: Literal["skill_version"] = "skill_version"
    id: str
    created_at: datetime
    skill_id: str
    name: str
    description: str


class LegacyVersion(VersionShown):
    version: str
    directory: str


class SkillPage(Page[T], Generic[T]):
    has_more: bool


class SkillDeleted(Wire):
    type: Literal["skill_deleted"] = "skill_deleted"
    id: str
    skill_id: str


class VersionDeleted(Wire):
    type: Literal["skill_version_deleted"] = "skill_version_deleted"
    id: str
    skill_version_id: str


@dataclass(frozen=True, slots=True)
class Dialect:
    legacy: bool

    @classmethod
    async def of(cls, request: Request) -> Self:
        flags = ",".join(request.headers.getlist("anthropic-beta")).split(",")
        return cls(LEGACY_FLAG in map(str.strip, flags))

    def skill(self, skill: Skill) -> SkillShown | LegacySkill:
        common = skill.model_dump(include={"id", "created_at", "updated_at"})
        origin: Origin = "anthropic" if skill.id in BUILT_IN else "custom"
        if self.legacy:
            latest = skill.latest_number or None
            return LegacySkill(**common, display_title=skill.display_name, latest_version=latest, source=origin)
        return SkillShown(
            **common,
            display_name=skill.display_name,
            latest_version_id=skill.latest_version_id,
            source=Source(type=origin),
        )

    def version(self, version: SkillVersion) -> VersionShown:
        common = version.model_dump(include=set(VersionShown.model_fields))
        if self.legacy:
            return LegacyVersion(**common, version=version.number, directory=version.name)
        return VersionShown(**common)


Shapes = Annotated[Dialect, Depends(Dialect.of)]
