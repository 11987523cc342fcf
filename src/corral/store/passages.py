"""The search index: a session's events cut into passages. It is a cache, which the log can always rebuild.

Terms arrive ready-made, so that FTS5 and tsvector agree on every match. An index's passages have consecutive ids,
starting at its number times 2**32: a range of ids is the one filter that FTS5 applies cheaply.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, cast, column, delete, literal_column, select, table, update
from sqlalchemy.dialects.postgresql import TSQUERY

from corral.domain import json
from corral.store.tables import passage_vectors, passages, search_indexes
from corral.store.tx import Tx, owned

_ID_BITS = 32
_FTS5 = table("passage_terms", column("rowid"), column("passage_terms"))
_INDEX = owned(search_indexes, "session_id")


@dataclass(frozen=True, slots=True)
class Index:
    session_id: str
    number: int
    size: int = 0
    """In passages."""
    through_seq: int = 0
    into_next: int = 0
    """Where the next event's first missing passage starts. A large event takes several transactions."""
    retired_pins: Sequence[Sequence[Any]] = ()
    """The sequence number of each event that lifted or superseded something, with the id of that thing."""

    @property
    def ids(self) -> range:
        return range(self.number << _ID_BITS, (self.number << _ID_BITS) + self.size)


class Origin(NamedTuple):
    id: int
    seq: int
    event_id: str
    thread_id: str | None
    call_id: str | None
    """The call that the event answers."""
    type: str
    start: int
    """Where the passage is in the event's text."""


class Passage(NamedTuple):
    seq: int
    event_id: str
    thread_id: str | None
    call_id: str | None
    type: str
    start: int
    text: str
    terms: Sequence[str]
    """Each is made of letters, digits or symbols outside ASCII, so no query language needs it escaped."""


ORIGINS = select(*(passages.c[name] for name in Origin._fields)).where(owned(passages))


def index_of(tx: Tx, session_id: str) -> Index | None:
    row = tx.run(select(search_indexes).where(_INDEX), the_session_id=session_id).first()
    if row is None:
        return None
    return Index(session_id, row.number, row.size, row.through_seq, row.into_next, json.loads(row.retired_pins))


def create(tx: Tx, session_id: str) -> None:
    """The caller holds the session's lock."""
    if index_of(tx, session_id) is None:
        tx.insert(search_indexes, [{"session_id": session_id, **_progress(Index(session_id, 0))}])


def extend(tx: Tx, before: Index, after: Index, added: Sequence[Passage]) -> Index | None:
    """None if the index is no longer as `before` has it: another server has extended it, or the session is gone."""
    after = replace(after, size=before.size + len(added))
    unchanged = (search_indexes.c[name] == getattr(before, name) for name in ("through_seq", "into_next"))
    advance = update(search_indexes).where(_INDEX, *unchanged)
    if not tx.run(advance, the_session_id=before.session_id, **_progress(after)).rowcount:
        return None
    rows = [
        passage._asdict() | {"id": passage_id, "terms": _document(tx, before, passage.terms)}
        for passage_id, passage in enumerate(added, before.ids.stop)
    ]
    if rows:
        tx.insert(passages, rows)
    return after


def matching(tx: Tx, index: Index, phrase: Sequence[str], limit: int) -> list[Origin]:
    """The newest passages that have these terms in a row."""
    ids = index.ids
    if _is_sqlite(tx):
        rows = tx.run(_IN_FTS5, phrase=f'"{" ".join(phrase)}"', first=ids.start, last=ids.stop - 1, most=limit)
    else:
        wanted = " <-> ".join(f"'{term}'" for term in phrase)
        rows = tx.run(_IN_TSVECTOR, phrase=f"{_mark(index)} & ({wanted})", most=limit)
    return [Origin._make(row) for row in rows]


def texts(tx: Tx, ids: Collection[int]) -> dict[int, str]:
    query = select(passages.c.id, passages.c.text).where(owned(passages), passages.c.id.in_(ids))
    return {row.id: row.text for row in tx.run(query)}


def of_files(session_id: str) -> str:
    """The name of a session's second index. In that one, a passage's `call_id` is the key of its file's version."""
    return f"{session_id}/files"


def file_keys(tx: Tx, index: Index) -> set[str]:
    query = select(passages.c.call_id).where(owned(passages), _within(index)).distinct()
    return set(tx.run(query).scalars())


def drop_files(tx: Tx, index: Index, keys: Collection[str]) -> None:
    theirs = owned(passages), _within(index), passages.c.call_id.in_(keys)
    tx.run(
        delete(passage_vectors).where(
            owned(passage_vectors), passage_vectors.c.id.in_(select(passages.c.id).where(*theirs))
        )
    )
    tx.run(delete(passages).where(*theirs))


def remove(tx: Tx, session_id: str) -> None:
    for name in (session_id, of_files(session_id)):
        _remove(tx, name)


def _within(index: Index) -> ColumnElement[bool]:
    return passages.c.id.between(index.ids.start, index.ids.stop - 1)


def _remove(tx: Tx, session_id: str) -> None:
    # The index's row goes first, which waits for a batch that is being written and refuses the next.
    removal = delete(search_indexes).where(_INDEX).returning(search_indexes.c.number)
    if (number := tx.run(removal, the_session_id=session_id).scalar()) is not None:
        first, last = number << _ID_BITS, ((number + 1) << _ID_BITS) - 1
        for rows in (passages, passage_vectors):
            tx.run(delete(rows).where(owned(rows), rows.c.id.between(first, last)))


def _progress(index: Index) -> dict[str, Any]:
    counts = {"size": index.size, "through_seq": index.through_seq, "into_next": index.into_next}
    return counts | {"retired_pins": json.text(index.retired_pins)}


def _is_sqlite(tx: Tx) -> bool:
    return tx.connection.dialect.name == "sqlite"


def _mark(index: Index) -> str:
    """A term in all of an index's passages, with which PostgreSQL skips those of other sessions."""
    return f"'#{index.number}'"


def _document(tx: Tx, index: Index, terms: Sequence[str]) -> str:
    if _is_sqlite(tx):
        return " ".join(terms)
    places = defaultdict(list)
    for place, term in enumerate(terms, 1):
        places[term].append(str(place))
    return " ".join([_mark(index), *(f"'{term}':{','.join(at)}" for term, at in places.items())])


_IN_FTS5: Select[Any] = (
    ORIGINS.join_from(_FTS5, passages, passages.c.id == _FTS5.c.rowid)
    .where(_FTS5.c.passage_terms.match(bindparam("phrase")))
    .where(_FTS5.c.rowid.between(bindparam("first"), bindparam("last")))
    .order_by(_FTS5.c.rowid.desc())
    .limit(bindparam("most"))
)
# Ordering by the bare id would tempt the planner to walk the primary key, and to test every row on the way.
_IN_TSVECTOR: Select[Any] = (
    ORIGINS.where(passages.c.terms.bool_op("@@")(cast(bindparam("phrase"), TSQUERY)))
    .order_by((passages.c.id + literal_column("0")).desc())
    .limit(bindparam("most"))
)
