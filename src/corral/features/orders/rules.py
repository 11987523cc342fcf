"""What `scope` and `protect` mean for a set of files. There is no I/O here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from corral.domain.patterns import compiled
from corral.hands.checkpoints import changed_files, is_noise
from corral.sandbox.snapshots import ROOTS, WORKSPACE, Entry, Snapshot

_TOP = f"{WORKSPACE}/"


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    spec = compiled(patterns)
    return lambda path: path.startswith(_TOP) and spec.match_file(path.removeprefix(_TOP))


def outside(scope: Sequence[str], changed: Iterable[str]) -> list[str]:
    allowed = matcher(scope)
    return [path for path in changed if path.startswith(_TOP) and not allowed(path)]


def tampered(protect: Sequence[str], baseline: Snapshot, present: Snapshot) -> list[str]:
    """A new file counts too, since a conftest.py can pass any test. An installed dependency does not."""
    protected = matcher(protect)
    changed = filter(protected, changed_files(baseline, present, with_noise=True))
    return [path for path in changed if not is_noise(path) or path in baseline.entries or "/__pycache__/" in path]


def taking(paths: Iterable[str], source: Snapshot, into: Snapshot) -> Snapshot:
    """Has `source`'s version of these paths, or lacks them as it does, whatever stands in the way."""
    entries = dict(into.entries)
    for path in paths:
        if path not in source.entries:
            entries.pop(path, None)
            continue
        entries[path] = source.entries[path]._replace(stamp=0)
        while (path := _parent(path)) not in ROOTS and not _is_folder(entries.get(path)):
            entries[path] = source.entries[path]
    kept: dict[str, Entry] = {}
    for path in sorted(entries):
        if _parent(path) in ROOTS or _is_folder(kept.get(_parent(path))):
            kept[path] = entries[path]
    return replace(into, digest=None, entries=kept, places={**source.places, **into.places})


def relative(path: str) -> str:
    return path.removeprefix(_TOP)


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "directory"
