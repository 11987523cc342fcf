"""Keeping the copy's repository in step with the user's commits, without touching any that the agent has made."""

from corral.features.directories.sides import TOP, leaf, same
from corral.sandbox.snapshots import Draft, Snapshot

_GIT = f"{TOP}.git/"
_POSITION = (f"{_GIT}HEAD", f"{_GIT}packed-refs", f"{_GIT}refs/heads/")
_ADDITIONS = (f"{_GIT}objects/", f"{_GIT}shallow", f"{_GIT}refs/remotes/user/")


def follow(draft: Draft, files: Snapshot, sent: Snapshot, now: Snapshot) -> str:
    """Returns what to tell the model, if the user's HEAD has moved."""
    moved = [path for path in now.changes_since(sent) if path.startswith(_GIT)]
    if not any(path.startswith(_POSITION) for path in moved) or not leaf(now, f"{_GIT}HEAD"):
        return ""
    positions = (path for each in (files, sent) for path in each.entries if path.startswith(_POSITION))
    untouched = all(same(leaf(files, path), leaf(sent, path)) for path in positions)
    theirs = [path for path in now.entries if path.startswith(_GIT if untouched else _ADDITIONS)]
    if not (untouched or leaf(files, f"{_GIT}HEAD")) or _files_clash_with_folders(files, now):
        return ""  # The agent has removed the repository, or made something else of it.
    own = (f"{_GIT}config", f"{_GIT}info/exclude")
    for path in theirs:
        if not (path in own and path in files.entries):
            draft.entries[path] = now.entries[path]
    if untouched:
        return "The user has committed or switched branches, and the repository's HEAD has followed."
    return "The user has committed or switched branches. Your own commits are untouched, and theirs are at user/HEAD."


def _files_clash_with_folders(files: Snapshot, now: Snapshot) -> bool:
    is_folder = {path: entry.kind == "directory" for path, entry in now.entries.items() if path.startswith(_GIT)}
    is_folder[_GIT.rstrip("/")] = True
    return any(
        (files.entries[path].kind == "directory") != is_folder[path] for path in is_folder.keys() & files.entries
    )
