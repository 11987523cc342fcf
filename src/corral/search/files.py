"""One search of a session's files, in an index of their own that works as the log's does.

There, a section of a file or a page of a PDF stands in for an event, and its line or page for a sequence number.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakValueDictionary

from corral.domain.errors import Conflict
from corral.models import Models
from corral.search import pdfs
from corral.search.indexing import opened, pieces
from corral.search.query import Query
from corral.search.ranking import Ranking
from corral.search.terms import terms_of
from corral.store import Store, passages
from corral.store.passages import Index, Passage

LARGEST_TEXT, LARGEST_PDF = 2**20, 32 * 2**20
MOST_BYTES, MOST_FILES = 128 * 2**20, 50_000
"""Of one index. A PDF counts as no more than the largest text."""
CATCH_UP_SECONDS = 20

_SECTION_CHARACTERS = 8000
_FILES_IN_A_WRITE, _BYTES_IN_A_WRITE = 64, 2**17
_TEXT, _PAGE = "text", "page"


@dataclass(frozen=True, slots=True)
class File:
    path: str
    version: str
    """Changes whenever its bytes do."""
    size: int
    read: Callable[[], Awaitable[bytes]]
    name: str = ""
    """What it was called, if its path does not say."""

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.path}\0{self.version}".encode()).hexdigest()[:32]

    @property
    def is_pdf(self) -> bool:
        return any(each.lower().endswith(".pdf") for each in (self.path, self.name))


@dataclass(frozen=True, slots=True)
class FileHit:
    file: File
    passage: str
    line: int | None
    page: int | None


@dataclass(frozen=True, slots=True)
class Found:
    hits: list[FileHit]
    waiting: int = 0
    """Files that a later search will index."""
    left_out: int = 0
    """Files beyond the index's limits."""


class FileSearch:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._ranking = store, Ranking(store, models)
        self._searching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def find(self, workspace_id: str, session_id: str, files: Sequence[File], query: str, limit: int) -> Found:
        """`files` is all that the session has now. Only those that have changed since the last search are read."""
        asked = await asyncio.to_thread(Query.of, query)
        if not asked.phrases:
            return Found([])
        by_key = await asyncio.to_thread(lambda: {file.key: file for file in _fitting(files)})
        async with self._searching.setdefault(session_id, asyncio.Lock()):
            index, waiting = await self._caught_up(workspace_id, session_id, by_key)
            best = await self._ranking.best(workspace_id, session_id, index, asked, lambda origin: True, limit)
        hits = []
        for match, text in best:
            origin, file = match.origin, by_key[match.origin.call_id or ""]
            if origin.type == _PAGE:
                hits.append(FileHit(file, text, None, origin.seq))
            else:
                passage = text if origin.start else text.partition("\n")[2]
                hits.append(FileHit(file, passage, max(origin.seq, 1) if passage else None, None))
        return Found(hits, waiting, len(files) - len(by_key))

    async def _caught_up(self, workspace_id: str, session_id: str, files: dict[str, File]) -> tuple[Index, int]:
        """A file's passages commit together, so one that is in the index is there whole."""
        write, deadline = partial(self._store.write, workspace_id), time.monotonic() + CATCH_UP_SECONDS
        index = await write(partial(opened, session_id=session_id, name=passages.of_files(session_id)))
        indexed = await self._store.read(workspace_id, partial(passages.file_keys, index=index))
        stale = list(indexed - files.keys())
        for start in range(0, len(stale), _FILES_IN_A_WRITE):
            await write(partial(passages.drop_files, index=index, keys=stale[start : start + _FILES_IN_A_WRITE]))
        waiting = [file for key, file in reversed(files.items()) if key not in indexed]
        while waiting:
            read = [await _read(file) for file in _take_batch(waiting)]
            batch = await asyncio.to_thread(list, (passage for each in read for passage in _passages(*each)))
            after = replace(index, through_seq=index.through_seq + 1)
            if not (extended := await write(partial(passages.extend, before=index, after=after, added=batch))):
                raise Conflict("The index of the files has just been changed. Search again.")
            index = extended
            if time.monotonic() > deadline:
                break
        return index, len(waiting)


def _fitting(files: Iterable[File]) -> Iterator[File]:
    room = MOST_BYTES
    for count, file in enumerate(files, 1):
        room -= min(file.size, LARGEST_TEXT) if _is_read(file) else 0
        if room < 0 or count > MOST_FILES:
            return
        yield file


def _take_batch(waiting: list[File]) -> list[File]:
    """From the end. A PDF can be slow however small it is, so it closes a batch."""
    batch, room = list[File](), _BYTES_IN_A_WRITE
    while waiting and room > 0 and len(batch) < _FILES_IN_A_WRITE:
        batch.append(file := waiting.pop())
        room = 0 if file.is_pdf else room - file.size
    return batch


def _is_read(file: File) -> bool:
    return file.size <= (LARGEST_PDF if file.is_pdf else LARGEST_TEXT)


async def _read(file: File) -> tuple[File, bytes, list[str]]:
    """With its text or its pages, if it has either."""
    content = await file.read() if _is_read(file) else b""
    if file.is_pdf and content:
        return file, b"", await pdfs.texts(content, LARGEST_TEXT)
    return file, b"" if b"\0" in content else content, []


def _passages(file: File, content: bytes, pages: Sequence[str]) -> Iterator[Passage]:
    """The path is line 0. So any file is found by its name, and one with no text is not read again."""
    key, name = file.key, f"{file.path.removeprefix('/workspace/')} {file.name}".replace("\n", " ").strip()
    text = f"{name}\n{content.decode('utf-8-sig', 'replace')}".replace("\r\n", "\n")
    line = counted = 0
    for start, piece in pieces(text):
        line, counted = line + text.count("\n", counted, start), start
        if piece.strip():
            section = f"{key}:{start // _SECTION_CHARACTERS}"
            yield Passage(line, section, None, key, _TEXT, start, piece, terms_of(piece))
    for number, page in enumerate(pages, 1):
        for start, piece in pieces(page.replace("\0", " ").replace("\r\n", "\n")):  # PostgreSQL stores no NUL.
            if piece.strip():
                yield Passage(number, f"{key}:p{number}", None, key, _PAGE, start, piece, terms_of(piece))
