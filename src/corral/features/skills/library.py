"""Keeping, listing and deleting skills. Each version's record owns a reference to its blob."""

from corral.blobs import Blobs
from corral.domain import clock
from corral.domain.errors import Invalid, NotFound
from corral.domain.ids import new_id
from corral.domain.resources.skills import BUILT_IN, Skill, SkillVersion
from corral.features.skills import built_in
from corral.features.skills.archive import Packed
from corral.operations import skills
from corral.operations.cleanup import release_blobs
from corral.store import Tx, records, references
from corral.store.paging import Cursor, Listing, Slice


def create(tx: Tx, packed: Packed, digest: str, display_name: str | None) -> Skill:
    now = clock.utcnow()
    blank = Skill(
        id=new_id("skill"),
        created_at=now,
        updated_at=now,
        name=packed.name,
        display_name=display_name or packed.name,
        latest_version_id="",
        latest_number="",
    )
    return _with_latest(tx, blank, _put_version(tx, blank, packed, digest))


def add_version(tx: Tx, skill_id: str, packed: Packed, digest: str) -> SkillVersion:
    skill = _own(tx, skill_id)
    if packed.name != skill.name:
        raise Invalid(f"SKILL.md: name: must stay {skill.name!r} in every version, and here it is {packed.name!r}")
    _with_latest(tx, skill, added := _put_version(tx, skill, packed, digest))
    return added


def get(tx: Tx, skill_id: str, *, may_be_empty: bool = False) -> Skill:
    skill = built_in.named(skill_id).skill if skill_id in BUILT_IN else records.get(tx, Skill, skill_id)
    if not (skill.latest_version_id or may_be_empty):
        raise NotFound(f"Skill {skill_id} has no versions left.")
    return skill


def version(tx: Tx, skill_id: str, wanted: str) -> SkillVersion:
    """Any version of a built-in skill is ours, so an agent that pins one of the vendor's still runs."""
    return built_in.named(skill_id).version if skill_id in BUILT_IN else skills.version(tx, skill_id, wanted)


def page(tx: Tx, listing: Listing, source: str | None) -> Slice[Skill]:
    own: Slice[Skill] = records.page(tx, Skill, listing) if source in (None, "custom") else Slice([])
    if own.next_page or source not in (None, "anthropic"):
        return own
    ours, cursor = [built_in.named(name).skill for name in sorted(BUILT_IN, reverse=True)], listing.cursor()
    found = own.items + [skill for skill in ours if not cursor or _place(skill) < (cursor.at, cursor.id)]
    if len(found) <= listing.limit:
        return Slice(found)
    at, last_id = _place(found[listing.limit - 1])
    return Slice(found[: listing.limit], str(Cursor(order="desc", at=at, id=last_id)))


def versions(tx: Tx, skill_id: str, listing: Listing) -> Slice[SkillVersion]:
    if get(tx, skill_id, may_be_empty=True).id in BUILT_IN:
        return Slice([built_in.named(skill_id).version])
    return records.page(tx, SkillVersion, listing, parent_id=skill_id)


async def content(blobs: Blobs, workspace_id: str, chosen: SkillVersion) -> bytes:
    return await blobs.get(workspace_id, chosen.digest) if chosen.digest else built_in.named(chosen.skill_id).zip


def delete(tx: Tx, skill_id: str) -> None:
    records.remove(tx, _own(tx, skill_id))
    for each in records.under(tx, SkillVersion, [skill_id]):
        _erase(tx, each)


def delete_version(tx: Tx, skill_id: str, wanted: str, *, may_be_last: bool) -> SkillVersion:
    """Older SDKs delete every version and then the skill. In between, it is left out of lists."""
    skill, doomed = _own(tx, skill_id), skills.version(tx, skill_id, wanted)
    _erase(tx, doomed)
    left = records.page(tx, SkillVersion, Listing(1), parent_id=skill_id).items
    if not (left or may_be_last):
        raise Invalid(f"This is the only version of {skill_id}. Upload another first, or delete the skill.")
    _with_latest(tx, skill, left[0] if left else None)
    return doomed


def _own(tx: Tx, skill_id: str) -> Skill:
    if skill_id in BUILT_IN:
        raise Invalid(f"{skill_id} is built in, so it cannot be changed. Upload a skill of your own instead.")
    return records.lock(tx, Skill, skill_id)


def _put_version(tx: Tx, skill: Skill, packed: Packed, digest: str) -> SkillVersion:
    now = clock.to_datetime(max(clock.now(), int(skill.latest_number or 0) + 1))
    added = SkillVersion(
        id=new_id("skillver"),
        created_at=now,
        updated_at=now,
        skill_id=skill.id,
        name=packed.name,
        description=packed.description,
        digest=digest,
    )
    references.add(tx, added.id, [digest])
    return records.put(tx, added)


def _with_latest(tx: Tx, skill: Skill, latest: SkillVersion | None) -> Skill:
    now = max(clock.utcnow(), skill.updated_at)
    changes = {
        "latest_version_id": latest.id if latest else "",
        "latest_number": latest.number if latest else "",
        "updated_at": now,
        "archived_at": None if latest else now,
    }
    return records.put(tx, skill.model_copy(update=changes))


def _erase(tx: Tx, doomed: SkillVersion) -> None:
    records.remove(tx, doomed)
    release_blobs(tx, doomed.id)


def _place(skill: Skill) -> tuple[int, str]:
    return clock.to_micros(skill.created_at), skill.id
