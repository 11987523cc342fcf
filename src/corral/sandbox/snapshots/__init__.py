"""Exact copies of a sandbox's files, kept as blobs. Nothing here follows a link, or knows of sessions."""

from corral.sandbox.snapshots.drafting import Draft
from corral.sandbox.snapshots.ignoring import ignored
from corral.sandbox.snapshots.manifest import load
from corral.sandbox.snapshots.restoring import restore
from corral.sandbox.snapshots.scanning import Taken, take
from corral.sandbox.snapshots.snapshot import EMPTY, ROOTS, WORKSPACE, Entry, Origin, Snapshot, roots_of, shown

__all__ = [
    "EMPTY",
    "ROOTS",
    "WORKSPACE",
    "Draft",
    "Entry",
    "Origin",
    "Snapshot",
    "Taken",
    "ignored",
    "load",
    "restore",
    "roots_of",
    "shown",
    "take",
]
