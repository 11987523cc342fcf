"""Which of a directory's files the agent gets: those that git would track, whether or not it is a repository."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from corral.cli import places
from corral.cli.failure import Usage
from corral.worktree import bundles, git
from corral.worktree.git import Git

_FOLDERS_NAMED = 5


def check(path: Path) -> None:
    if not path.is_dir():
        raise Usage(f"-C {path}: {'this is not a directory' if path.exists() else 'there is no such directory'}.")


def files(path: Path) -> list[str]:
    check(path)
    return list(listed(path.resolve(), repository_of(path)))


def repository_of(folder: Path) -> Git | None:
    """None also for a folder that the repository around it ignores, where nothing would be left to send."""
    repository = Git(folder)
    match (repository.maybe("rev-parse", "--is-inside-work-tree", "--show-prefix") or "").partition("\n"):
        case "true", _, prefix if not prefix or repository.maybe("check-ignore", "--quiet", ".") is None:
            return repository
    return None


@contextmanager
def rules_of(folder: Path, repository: Git | None) -> Iterator[Git]:
    """A git that knows what is ignored in the folder."""
    if repository:
        yield repository
    else:
        with git.scratch() as scratch:
            yield Git(folder, scratch.variables).using(GIT_WORK_TREE=folder)


def listed(folder: Path, repository: Git | None) -> dict[str, os.stat_result]:
    """Files and links. Raises `Usage` if they are past a limit, before any is read."""
    with rules_of(folder, repository) as rules:
        names = sorted(set(_names(rules, "--cached", "--others", "--exclude-standard")))
        found = _examined(folder, names, rules)
    if (data := places.data_folder().resolve()).is_relative_to(folder):  # It holds keys, and other sessions.
        private = "" if data == folder else f"{data.relative_to(folder)}/"
        found = {name: status for name, status in found.items() if not name.startswith(private)}
    _check_limits(folder, found)
    return found


def _names(rules: Git, *which: str) -> list[str]:
    return [name.removesuffix("/") for name in git.split(rules("ls-files", "-z", *which))]


def _examined(folder: Path, names: list[str], rules: Git) -> dict[str, os.stat_result]:
    @cache
    def is_real(inner: str) -> bool:
        """The index may remember files in a folder that has since become a link."""
        return not inner or (is_real(inner.rpartition("/")[0]) and not (folder / inner).is_symlink())

    found = {}
    for name in names:
        try:
            status = os.lstat(f"{folder}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        if git.is_gits_own(name) or not is_real(name.rpartition("/")[0]):
            continue
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            found[name] = status
        elif os.path.lexists(folder / name / ".git"):
            found |= _of_inner_repository(folder, name, rules)
    return found


def _of_inner_repository(folder: Path, name: str, outer: Git) -> dict[str, os.stat_result]:
    """Git stops at a submodule or a nested clone. The outer rules still keep out what it does not track."""
    with rules_of(folder / name, repository_of(folder / name)) as rules:
        tracked = _names(rules, "--cached")
        found = _examined(folder / name, [*tracked, *_names(rules, "--others", "--exclude-standard")], rules)
    ignored = outer.ignored(f"{name}/{inner}" for inner in found.keys() - set(tracked))
    return {path: status for inner, status in found.items() if (path := f"{name}/{inner}") not in ignored}


def _check_limits(folder: Path, found: Mapping[str, os.stat_result]) -> None:
    total = sum(status.st_size for status in found.values())
    if total <= bundles.MOST_BYTES and len(found) <= bundles.MOST_FILES:
        return
    sizes, counts = Counter[str](), Counter[str]()
    for name, status in found.items():
        top = "".join(name.partition("/")[:2])
        sizes[top] += status.st_size
        counts[top] += 1
    largest = (sizes if total > bundles.MOST_BYTES else counts).most_common(_FOLDERS_NAMED)
    rows = [f"  {sizes[top] / 2**20:9,.1f} MiB {counts[top]:9,} files  {top}" for top, _ in largest]
    problem = (
        f"{folder} is too large to copy: {total / 2**20:,.0f} MiB in {len(found):,} files, and the limits are "
        f"{bundles.MOST_BYTES >> 20} MiB and {bundles.MOST_FILES:,} files. Its largest parts:"
    )
    advice = "Add what the agent does not need to .gitignore, or give -C a folder further in."
    raise Usage("\n".join([problem, *rows, advice]))
