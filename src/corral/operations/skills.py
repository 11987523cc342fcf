"""Finding the skills that an agent names."""

from collections.abc import Sequence

from corral.domain.errors import Invalid, NotFound
from corral.domain.resources.skills import BUILT_IN, LATEST, Skill, SkillRef, SkillVersion
from corral.domain.resources.tools import AgentToolset
from corral.store import Tx, records


def version(tx: Tx, skill_id: str, wanted: str) -> SkillVersion:
    """`wanted` is a version's id, its number or `latest`."""
    skill = records.get(tx, Skill, skill_id)
    if wanted == LATEST:
        return records.get(tx, SkillVersion, skill.latest_version_id)
    for each in records.under(tx, SkillVersion, [skill_id]):
        if wanted in (each.id, each.number):
            return each
    raise NotFound(f"Skill {skill_id} has no version {wanted[:100]!r}.")


def require_existing(tx: Tx, refs: Sequence[SkillRef]) -> None:
    """Each must also have a name of its own, since that is the name of its folder."""
    names: set[str] = set()
    for index, ref in enumerate(refs):
        try:
            name = _name(tx, ref)
        except NotFound as error:
            raise NotFound(f"skills.{index}: {error.message}", code="skill_not_found") from None
        if name in names:
            raise Invalid(f"skills.{index}: the agent already has a skill named {name!r}")
        names.add(name)


def require_usable(tx: Tx, refs: Sequence[SkillRef], toolset: AgentToolset | None) -> None:
    """Asked when a session starts, and not of a saved agent, whose sessions may bring their own tools."""
    require_existing(tx, refs)
    if refs and not (toolset and toolset.config("read").enabled):
        raise Invalid("skills: an agent with skills needs the read tool. Add agent_toolset_20260401 to its tools.")


def _name(tx: Tx, ref: SkillRef) -> str:
    if ref.type == "custom":
        return version(tx, ref.skill_id, ref.version).name
    if ref.skill_id not in BUILT_IN:
        raise NotFound(f"There is no built-in skill {ref.skill_id!r}. There are {', '.join(BUILT_IN)}.")
    return ref.skill_id
