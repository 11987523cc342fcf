"""The sessions that a session is related to by forks and handoffs."""

from collections import defaultdict
from contextlib import suppress

from pydantic import Field

from corral.domain.errors import NotFound
from corral.domain.resources.descents import Descent, How
from corral.domain.wire import Wire
from corral.store import Tx, records, sessions

MOST_RELATIVES = 200


class Relative(Wire):
    id: str
    parent_id: str | None
    how: How | None
    before_event_id: str | None = Field(description="Where it left its parent's log. Null for the end.")
    depth: int
    title: str | None
    deleted: bool


class Family(Wire):
    data: list[Relative] = Field(description="Each is followed by its descendants.")


def family(session_id: str, tx: Tx) -> Family:
    root_id = sessions.get(tx, session_id).id
    with suppress(NotFound):
        for _ in range(MOST_RELATIVES // 2):
            root_id = records.get(tx, Descent, root_id).from_session_id
    children: defaultdict[str, list[Descent]] = defaultdict(list)
    generation, room = [root_id], MOST_RELATIVES - 1
    while generation and (found := records.under(tx, Descent, generation)[:room]):
        for descent in found:
            children[descent.from_session_id].append(descent)
        generation, room = [descent.id for descent in found], room - len(found)

    def line(member_id: str, descent: Descent | None, depth: int) -> list[Relative]:
        """A deleted session is listed only where it links others."""
        below = [each for child in children[member_id] for each in line(child.id, child, depth + 1)]
        relative = _relative(tx, member_id, descent, depth)
        return [relative, *below] if below or not relative.deleted else []

    return Family(data=line(root_id, None, 0))


def _relative(tx: Tx, session_id: str, descent: Descent | None, depth: int) -> Relative:
    try:
        title, deleted = sessions.get(tx, session_id).setup.title, False
    except NotFound:
        title, deleted = None, True
    return Relative(
        id=session_id,
        parent_id=descent.from_session_id if descent else None,
        how=descent.how if descent else None,
        before_event_id=descent.before_event_id if descent else None,
        depth=depth,
        title=title,
        deleted=deleted,
    )
