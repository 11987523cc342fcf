"""A changed file, as the API shows it."""

from corral.blobs.packs import Unpacker
from corral.features.workspace.models import Change, Item
from corral.sandbox.snapshots import Snapshot, patches, shown


async def change(path: str, earlier: Snapshot, later: Snapshot, unpacker: Unpacker | None) -> Change:
    """It has a patch only if there is an unpacker."""
    old, new = earlier.entries.get(path), later.entries.get(path)
    patch, omitted = await patches.patch(path, earlier, later, unpacker) if unpacker else (None, None)
    return Change(
        path=shown(path),
        change="added" if not old else "modified" if new else "removed",
        old=Item.of(path, old) if old else None,
        new=Item.of(path, new) if new else None,
        patch=patch,
        omitted=omitted,
    )
