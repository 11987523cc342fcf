"""Blobs as objects in S3.

S3 has no lock, so a writer may put a blob again between collection's look at it and the deletion. Collection therefore
only moves a blob to the trash, where readers still find it. By the time that a later one empties the trash, that
writer has committed its reference.
"""

import asyncio
import hashlib
import re
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError
from obstore.store import S3Store

from corral.blobs.shelf import CHUNK, Stored, name_of, spool

if TYPE_CHECKING:
    from obstore import GetOptions, GetResult, ObjectMeta

_TRASH = "trash"
_AT_ONCE = 16
_CREDENTIALS = (
    *("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_METADATA_ENDPOINT"),
    *("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
)
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class Bucket:
    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        # Without any, the library would ask a cloud's metadata service, and elsewhere hang before an obscure error.
        if not any(environ.get(name) for name in _CREDENTIALS):
            raise OSError("There are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        endpoint = next(filter(None, map(environ.get, _ENDPOINTS)), None)
        if endpoint and not re.fullmatch(r"https?://[!-~]+", endpoint):
            raise OSError("AWS_ENDPOINT_URL must be an http or https address")
        with _plain_errors():
            self._objects = S3Store.from_url(
                url,
                client_options={
                    "allow_http": bool(endpoint and endpoint.startswith("http:")),
                    "read_timeout": timedelta(seconds=60),
                    "timeout": timedelta(days=1),  # It covers a whole download, whose pace is the client's.
                },
                retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=30)},
            )

    async def check(self) -> None:
        with _plain_errors():
            await self._objects.list_with_delimiter_async("probe")
            await self._objects.put_async("probe/corral", b"Corral writes this when it starts.\n")
            await self._objects.head_async("probe/corral")

    async def put(self, workspace_id: str, data: bytes) -> str:
        digest = (await asyncio.to_thread(hashlib.sha256, data)).hexdigest()
        with _plain_errors():
            await self._objects.put_async(_key(workspace_id, digest), data)
        return digest

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored:
        with tempfile.TemporaryFile() as draft:  # The name is known only at the end.
            stored = await spool(chunks, draft)
            draft.seek(0)
            with _plain_errors():
                await self._objects.put_async(_key(workspace_id, stored.digest), draft, max_concurrency=3)
        return stored

    async def get(self, workspace_id: str, digest: str, part: slice | None) -> bytes:
        options: GetOptions = {}
        if part:
            options["range"] = {"suffix": -part.start} if part.start < 0 else (part.start, part.stop)
        with _plain_errors():
            return bytes(await (await self._open(workspace_id, digest, options)).bytes_async())

    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]:
        with _plain_errors():
            opened = await self._open(workspace_id, digest, {})

        async def chunks() -> AsyncIterator[bytes]:
            with _plain_errors():
                async for chunk in opened.stream(CHUNK):
                    yield bytes(chunk)

        return chunks()

    async def digests(self, workspace_id: str) -> set[str]:
        with _plain_errors():
            return {_digest(each) async for each in self._listed(workspace_id)}

    async def collect(self, workspace_id: str, in_use: Set[str], written_before: float, dry_run: bool) -> list[Stored]:
        with _plain_errors():
            unused = [each async for each in self._listed(workspace_id) if _digest(each) not in in_use]
            keys = {each["path"] for each in unused}
            old = [each for each in unused if each["last_modified"].timestamp() < written_before]
            stale = [Stored(_digest(each), each["size"]) for each in old if f"/{_TRASH}/" not in each["path"]]
            if not dry_run:
                # What is also outside the trash stays in it: another collection may be moving that there right now.
                only_in_trash = [each["path"] for each in old if _key(workspace_id, _digest(each)) not in keys]
                await self._objects.delete_async(only_in_trash)
                for start in range(0, len(stale), _AT_ONCE):
                    batch = stale[start : start + _AT_ONCE]
                    await asyncio.gather(*(self._discard(workspace_id, each.digest) for each in batch))
        return stale

    async def _discard(self, workspace_id: str, digest: str) -> None:
        key = _key(workspace_id, digest)
        try:
            await self._objects.copy_async(key, _in_trash(workspace_id, digest))
        except (BaseError, FileNotFoundError):
            with suppress(FileNotFoundError):  # Another collection was quicker. Stores differ in how they say so.
                await self._objects.head_async(key)
                raise
        else:
            await self._objects.delete_async(key)

    async def _open(self, workspace_id: str, digest: str, options: "GetOptions") -> "GetResult":
        with suppress(FileNotFoundError):
            return await self._objects.get_async(_key(workspace_id, digest), options=options)
        return await self._objects.get_async(_in_trash(workspace_id, digest), options=options)

    async def _listed(self, workspace_id: str) -> AsyncIterator["ObjectMeta"]:
        async for page in self._objects.list(workspace_id, chunk_size=1000):
            for each in page:
                yield each


def _key(workspace_id: str, digest: str) -> str:
    return f"{workspace_id}/{name_of(digest)}"


def _digest(listed: "ObjectMeta") -> str:
    return listed["path"].rpartition("/")[2]


def _in_trash(workspace_id: str, digest: str) -> str:
    return f"{workspace_id}/{_TRASH}/{digest}"


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The library's own run to a hundred lines, and show the bucket's address to whoever made the request."""
    try:
        yield
    except (BaseError, ValueError) as error:
        if said := re.search(r"<Code>(\w+)</Code>\s*<Message>([^<]*)", str(error)):
            raise OSError(f"S3 answers {said[1]}: {said[2].rstrip('.')}") from None
        if "error sending request" in str(error):
            raise OSError("S3 cannot be reached") from None
        raise OSError(re.sub(r" https?://\S+", "", str(error).partition("\n")[0])) from None
