"""Which part of a log is in effect. A rewind removes nothing: it says that history skips from one point to itself."""

from collections.abc import Sequence

Rewinds = Sequence[Sequence[int]]
"""For each rewind, oldest first: its own sequence number, and that of the first event that it undoes."""


def stretches(rewinds: Rewinds, upto: int) -> list[range]:
    """The sequence numbers that were in effect at `upto`, in order. Rewinding to before a rewind undoes it."""
    found = []
    for at, undone_from in reversed(rewinds):
        if at <= upto:
            found.append(range(at, upto + 1))
            upto = undone_from - 1
    return [range(1, upto + 1), *reversed(found)]
