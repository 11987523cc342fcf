"""The embeddings of passages. `space` names the model and the length of its vectors."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, select

from corral.store import passages as index_rows
from corral.store.passages import ORIGINS, Index, Origin
from corral.store.tables import passage_vectors, passages, search_indexes
from corral.store.tx import Tx, owned


class Vector(NamedTuple):
    id: int
    signs: bytes
    """One bit for each dimension: enough to pick the few vectors that are worth reading."""
    floats: bytes


def missing(tx: Tx, index: Index, space: str, limit: int) -> dict[int, str]:
    """Texts by id. The start of every event comes before the rest of any, and new events before old ones."""
    done = select(passage_vectors.c.id).where(passage_vectors.c.id == passages.c.id, passage_vectors.c.space == space)
    ours = passages.c.id.between(index.ids.start, index.ids.stop - 1)
    query = select(passages.c.id).where(owned(passages), ours, ~done.exists())
    ids = tx.run(query.order_by(passages.c.start, passages.c.id.desc()).limit(limit)).scalars().all()
    texts = index_rows.texts(tx, ids)
    return {passage_id: texts[passage_id] for passage_id in ids}


def put(tx: Tx, index: Index, space: str, vectors: Sequence[Vector]) -> None:
    alive = select(search_indexes.c.number).where(owned(search_indexes, "session_id")).with_for_update()
    if tx.run(alive, the_session_id=index.session_id).first():
        for vector in vectors:
            tx.upsert(passage_vectors, space=space, **vector._asdict())


def signs(tx: Tx, index: Index, space: str) -> dict[int, bytes]:
    query = select(passage_vectors.c.id, passage_vectors.c.signs).where(_of(index, space))
    return {row.id: row.signs for row in tx.run(query)}


def floats(tx: Tx, index: Index, space: str, ids: Collection[int]) -> list[tuple[Origin, bytes]]:
    query = ORIGINS.add_columns(passage_vectors.c.floats).join(passage_vectors, passage_vectors.c.id == passages.c.id)
    rows = tx.run(query.where(_of(index, space), passage_vectors.c.id.in_(ids)))
    return [(Origin._make(row[:-1]), row.floats) for row in rows]


def _of(index: Index, space: str) -> ColumnElement[bool]:
    ours = passage_vectors.c.id.between(index.ids.start, index.ids.stop - 1)
    return and_(owned(passage_vectors), ours, passage_vectors.c.space == space)
