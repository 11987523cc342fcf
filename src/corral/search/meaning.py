"""Ranks passages by the nearness of their embeddings to the query's."""

import asyncio
import heapq
import math
import operator
import struct
import time
from collections.abc import Callable, Sequence
from functools import partial

import structlog

from corral.models import ModelError, Models
from corral.store import Store, vectors
from corral.store.passages import Index, Origin
from corral.store.vectors import Vector

QUERY_CHARACTERS = 2000
TEXTS_IN_A_REQUEST = 16
MOST_IN_A_SEARCH = 2048
CATCH_UP_SECONDS = 5
PATIENCE_SECONDS = 20
REST_SECONDS = 60
CANDIDATES = 400
LEAST_COSINE = 0.2

logger = structlog.get_logger()


class Meaning:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models
        self._resting_until = 0.0

    async def nearest(
        self, workspace_id: str, index: Index, text: str, wanted: Callable[[Origin], bool]
    ) -> list[Origin]:
        """The best comes first. There are none without an embedding model, or when it fails."""
        model = self._models.roles.embedding
        if model is None or time.monotonic() < self._resting_until:
            return []
        try:
            (query,) = await self._embed([text[:QUERY_CHARACTERS]])
            space = f"{model}:{len(query)}"
            await self._catch_up(workspace_id, index, space, len(query))
        except ModelError as error:
            logger.warning("the embedding model failed, so this search is by words only", reason=error.message)
            return []
        read = partial(self._store.read, workspace_id)
        signs = await read(partial(vectors.signs, index=index, space=space))
        likely = await asyncio.to_thread(_likely, query, signs)
        found = await read(partial(vectors.floats, index=index, space=space, ids=likely))
        return await asyncio.to_thread(_by_cosine, query, [pair for pair in found if wanted(pair[0])])

    async def _catch_up(self, workspace_id: str, index: Index, space: str, dimensions: int) -> None:
        """A long backlog is shared among searches. Until its turn, a passage is found by its words alone."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        missing = await self._store.read(workspace_id, lambda tx: vectors.missing(tx, index, space, MOST_IN_A_SEARCH))
        waiting = list(missing)
        while waiting and time.monotonic() < deadline:
            ids, waiting = waiting[:TEXTS_IN_A_REQUEST], waiting[TEXTS_IN_A_REQUEST:]
            embedded = await self._embed([missing[passage_id] for passage_id in ids])
            if any(len(vector) != dimensions for vector in embedded):
                raise ModelError("Its vectors are not all of one length.")
            rows = list(map(_packed, ids, embedded))
            await self._store.write(workspace_id, partial(vectors.put, index=index, space=space, vectors=rows))

    async def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return [_unit(vector) for vector in await self._models.embed(texts)]
        except TimeoutError:
            self._resting_until = time.monotonic() + REST_SECONDS  # Or every search would wait as long.
            raise ModelError(
                f"It took over {PATIENCE_SECONDS} seconds, and is left alone for {REST_SECONDS}."
            ) from None


def _unit(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]


def _signs(vector: Sequence[float]) -> int:
    return sum(1 << place for place, value in enumerate(vector) if value > 0)


def _packed(passage_id: int, vector: Sequence[float]) -> Vector:
    return Vector(passage_id, _signs(vector).to_bytes(len(vector) // 8 + 1), struct.pack(f"<{len(vector)}e", *vector))


def _likely(query: Sequence[float], signs: dict[int, bytes]) -> list[int]:
    ours = _signs(query)
    return heapq.nsmallest(CANDIDATES, signs, key=lambda id: (int.from_bytes(signs[id]) ^ ours).bit_count())


def _by_cosine(query: Sequence[float], found: Sequence[tuple[Origin, bytes]]) -> list[Origin]:
    unpack = struct.Struct(f"<{len(query)}e").unpack
    cosines = [(sum(map(operator.mul, query, unpack(floats))), origin) for origin, floats in found]
    return [origin for cosine, origin in sorted(cosines, reverse=True) if cosine >= LEAST_COSINE]
