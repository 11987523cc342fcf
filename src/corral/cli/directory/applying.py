"""Merging the agent's changes into the person's directory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from corral.cli import output, units
from corral.cli.directory import listing, sources
from corral.cli.directory.branching import Branch
from corral.cli.directory.changes import Change, download, shown
from corral.cli.directory.folder import Folder, InTheWay
from corral.cli.failure import Usage
from corral.cli.orders import ORDERS
from corral.cli.sessions import Session
from corral.cli.text import escaped
from corral.domain.json import JsonObject
from corral.worktree import merging
from corral.worktree.merging import Version


class Result(NamedTuple):
    path: str
    result: str
    """added, modified, removed, merged, unchanged, conflict, ignored or failed."""
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Applied:
    data: JsonObject
    text: str
    ok: bool = True


def apply(session: Session, *, into: Path | None = None, branch: str | None = None, again: bool = False) -> Applied:
    """With `again`, changes that were applied before count as new."""
    held = session.client.get(f"{session.path}/directory")
    if into:
        listing.check(into)
    elif not held["tree"]:
        raise Usage(f"Session {session.handle} was started without a directory. Say where its files go, with -C DIR.")
    if not (folder := into.resolve() if into else sources.find(held["source"])):
        raise Usage(f"The directory that session {session.handle} was started from is not here. Name it with -C DIR.")
    if session.is_running:
        output.note("The agent is still at work. These are its changes so far.")
    elif order_id := session.record.get("work_order_id"):
        orders = session.client.each(ORDERS, {"session_id": session.id})  # A list has no receipts to work out.
        if (order := next(each for each in orders if each["id"] == order_id))["status"] in ("failed", "needs_input"):
            output.note(f"These changes have not passed their order. {order['message'] or 'It waits for an answer.'}")
    if branch is not None:
        return _on_branch(session, folder, branch, held["commit"])
    # The label outlasts a change of this machine's name.
    source = held["source"] if held["tree"] and sources.find(held["source"]) == folder else sources.label(folder)
    with Folder(folder) as files:
        changes = download(session, {} if again else {"new_to": source})
        results = merge_into(files, changes.files, _ignored(folder, files, changes.files))
        if results:
            left_out = [shown(each.path) for each in results if each.result in ("ignored", "failed")]
            done = {"checkpoint": changes.checkpoint, "source": source, "left_out": left_out}
            session.client.post(f"{session.path}/directory/applied", done)
    return _report(folder, results, applied_before=changes.applied_before)


def merge_into(files: Folder, changes: Sequence[Change], ignored: set[str]) -> list[Result]:
    results = []
    for change in sorted(changes, key=lambda change: change.new is not None):  # Deletions make room.
        try:
            results.append(Result(change.path, "ignored") if change.path in ignored else _merge(files, change))
        except OSError as error:
            results.append(Result(change.path, "failed", error.strerror))
    return sorted(results)


def _merge(files: Folder, change: Change) -> Result:
    path, old, new = change
    try:
        mine = files.read(path)
    except InTheWay as obstacle:
        if not new:
            return Result(path, "unchanged")
        aside = _set_aside(files, path, obstacle.path, new)
        return Result(path, "conflict", f"your {obstacle.path} is in the way, so the agent's version is {aside}")
    merged = merging.merge(old, mine, new)
    if merged.version != mine and not files.swap(path, mine, merged.version):
        return _merge(files, change)  # It was saved again just now.
    if merged.aside:
        aside = _set_aside(files, path, path, merged.aside)
        return Result(path, "conflict", f"{'yours stays' if mine else 'you deleted it'}, and the agent's is {aside}")
    # The agent may have left a conflict unresolved that arose when the person's edits were brought in.
    if merged.conflict or merging.markers_in(merged.version) > merging.markers_in(mine):
        return Result(path, "conflict", "see the markers in it" if new else "the agent deleted it, and yours stays")
    if merged.version == mine:
        return Result(path, "unchanged")
    return Result(path, change.kind if mine == old else "merged")


def _set_aside(files: Folder, path: str, taken: str, version: Version) -> str:
    """`taken` is the path, or the folder in it that needs another name."""
    names = (name + path.removeprefix(taken) for name in merging.asides(taken))
    while True:
        with suppress(InTheWay):
            if files.read(aside := next(names)) == version or files.swap(aside, None, version):
                return aside


def _ignored(folder: Path, files: Folder, changes: Sequence[Change]) -> set[str]:
    """New files that the person's rules name. Where the agent has changed the rules, only those that exist here."""
    exists = {}
    for change in changes:
        if not change.old:
            with suppress(InTheWay, OSError):
                exists[change.path] = files.read(change.path) is not None
    new_rules = any(change.old and Path(change.path).name == ".gitignore" for change in changes)
    with listing.rules_of(folder, listing.repository_of(folder)) as rules:
        return rules.ignored(path for path in exists if exists[path] or not new_rules)


def _on_branch(session: Session, folder: Path, name: str, start: str | None) -> Applied:
    branch, changes = Branch(folder, name, session), download(session, {})
    with Folder(folder) as mine:  # A checkout would overwrite an ignored file without a word.
        ignored = _ignored(folder, mine, changes.files)
    changes = replace(changes, files=[change for change in changes.files if change.path not in ignored])
    commit = branch.commit(changes, start) if changes.files else None
    files = [{"path": shown(change.path), "result": change.kind, "detail": None} for change in changes.files]
    text = f"The branch {name} has the agent's changes to {units.count(len(files), 'file')}. Your files are untouched."
    data = {"directory": shown(str(folder)), "branch": name, "commit": commit, "files": files}
    return Applied(data, text if commit else "The agent has changed nothing.")


def _report(folder: Path, results: Sequence[Result], *, applied_before: bool) -> Applied:
    files = [
        {"path": shown(path), "result": result, "detail": detail and shown(detail)} for path, result, detail in results
    ]
    lines = [
        escaped(f"{file['result']:<9}{file['path']}{' (' + file['detail'] + ')' if file['detail'] else ''}")
        for file in files
        if file["result"] != "unchanged"
    ]
    lines = [line.replace("\n", "\\n") for line in lines]
    troubles = sum(each.result in ("conflict", "failed") for each in results)
    if troubles:
        lines.append(f"{units.count(troubles, 'file')} in {folder} could not be merged. Nothing is lost.")
    elif not lines and applied_before:
        lines.append("Nothing new to apply. To apply the earlier changes once more, add --again.")
    elif not lines:
        lines.append("Your directory already has these changes." if results else "The agent has changed nothing.")
    data = {"directory": shown(str(folder)), "branch": None, "commit": None, "files": files}
    return Applied(data, "\n".join(lines), ok=not troubles)
