"""Corral's own skills for the ids that the API has built in. Each has one version."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from corral.domain.resources.skills import Skill, SkillVersion
from corral.domain.skill_file import SKILL_FILE
from corral.features.skills.archive import Member, pack

_DATE = datetime(2025, 1, 1, tzinfo=UTC)  # Before any upload, so they come last in a list.


@dataclass(frozen=True, slots=True)
class BuiltIn:
    skill: Skill
    version: SkillVersion
    zip: bytes


@cache
def named(name: str) -> BuiltIn:
    packed = pack([Member(SKILL_FILE, (Path(__file__).parent / name / SKILL_FILE).read_bytes())])
    version = SkillVersion(
        id=f"skillver_{name}",
        created_at=_DATE,
        updated_at=_DATE,
        skill_id=name,
        name=name,
        description=packed.description,
        digest="",
    )
    skill = Skill(
        id=name,
        created_at=_DATE,
        updated_at=_DATE,
        name=name,
        display_name=name,
        latest_version_id=version.id,
        latest_number=version.number,
    )
    return BuiltIn(skill, version, packed.zip)
