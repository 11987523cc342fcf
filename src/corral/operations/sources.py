"""Gets the images and documents that a message names by file id or by URL.

They are read once, on receipt, so the context never depends on a file that expires or a page that changes.
"""

import asyncio
import re
from dataclasses import dataclass

from corral.blobs import Blobs
from corral.domain.blocks import BlobSource, Block, DocumentBlock, FileSource, ImageBlock, TextSource, UrlSource
from corral.domain.errors import CorralError, Invalid
from corral.domain.resources.files import media_type
from corral.domain.resources.outcomes import LONGEST_RUBRIC, FileRubric, TextRubric
from corral.net import Network
from corral.operations import files
from corral.store import Store

LARGEST_MEDIA = 32 * 2**20
LARGEST_TEXT = 2**20
DOWNLOAD_SECONDS = 30

_TEXT_TYPES = ("json", "xml", "yaml", "toml", "javascript", "x-sh", "sql")
_INSTEAD = "Mount it as a session resource, and the agent can read it with its tools."

Medium = ImageBlock | DocumentBlock


class NotDownloaded(CorralError):
    """The message goes on without the block."""


@dataclass(frozen=True, slots=True)
class Sources:
    store: Store
    blobs: Blobs
    network: Network

    async def resolve(self, workspace_id: str, block: Block, deadline: float) -> Block:
        """The block with its content in place. The deadline for a download is on the event loop's clock."""
        if not isinstance(block, Medium):
            return block
        if isinstance(source := block.source, FileSource):
            return await self._from_file(workspace_id, block, source)
        if isinstance(source, UrlSource):
            try:
                return await self._holding(workspace_id, block, source, *await self._download(source.url, deadline))
            except (Invalid, NotDownloaded) as error:
                # The rest of a URL often holds a signature, which is not for the model.
                place = re.sub(r"[?#].*|(?<=//)[^/]*@", "", source.url, flags=re.DOTALL)[:200]
                raise NotDownloaded(f"The {block.type} at {place} could not be downloaded: {error.message}") from None
        return block

    async def rubric(self, workspace_id: str, rubric: FileRubric) -> TextRubric:
        file = await self.store.read(workspace_id, lambda tx: files.readable(tx, rubric.file_id))
        unfit = Invalid(f"rubric: file {file.id} must be UTF-8 text of 1 to {LONGEST_RUBRIC:,} characters.")
        if file.size_bytes > 4 * LONGEST_RUBRIC:
            raise unfit
        try:
            return TextRubric(content=(await self.blobs.get(workspace_id, file.digest)).decode("utf-8-sig"))
        except ValueError:
            raise unfit from None

    async def _from_file(self, workspace_id: str, block: Medium, source: FileSource) -> Medium:
        file = await self.store.read(workspace_id, lambda tx: files.readable(tx, source.file_id))
        if file.size_bytes > LARGEST_MEDIA:
            raise Invalid(f"File {file.id} is larger than the {LARGEST_MEDIA // 2**20} MiB of a block. {_INSTEAD}")
        data = await self.blobs.get(workspace_id, file.digest)
        try:
            return await self._holding(workspace_id, block, source, file.mime_type, data)
        except Invalid as error:
            raise Invalid(f"File {file.id} cannot be sent as this block: {error.message} {_INSTEAD}") from None

    async def _download(self, url: str, deadline: float) -> tuple[str, bytes]:
        import httpx2

        data = bytearray()
        # A compressed reply could unpack to any size, and images and PDFs gain nothing from it.
        headers = {"accept-encoding": "identity"}
        try:
            async with (
                asyncio.timeout_at(deadline),
                self.network.client(timeout=None, follow_redirects=True, max_redirects=5, headers=headers) as client,
                client.stream("GET", url) as reply,
            ):
                if not reply.is_success:
                    raise NotDownloaded(f"its server answered {reply.status_code}.")
                async for chunk in reply.aiter_raw():
                    data += chunk
                    if max(len(data), int(reply.headers.get("content-length", 0))) > LARGEST_MEDIA:
                        raise NotDownloaded(f"it is larger than {LARGEST_MEDIA // 2**20} MiB.")
        except TimeoutError:
            raise NotDownloaded(f"it did not arrive within {DOWNLOAD_SECONDS} seconds.") from None
        except (CorralError, httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise NotDownloaded(str(error) or type(error).__name__) from None
        return media_type(reply.url.path, reply.headers.get("content-type", "")), bytes(data)

    async def _holding(
        self, workspace_id: str, block: Medium, named: FileSource | UrlSource, mime_type: str, data: bytes
    ) -> Medium:
        is_pdf = data[:1024].lstrip().startswith(b"%PDF-")
        if isinstance(block, ImageBlock) or is_pdf:
            digest = await self.blobs.put(workspace_id, data)
            blob = BlobSource(media_type="application/pdf" if is_pdf else mime_type, digest=digest, named=named)
            return block.model_copy(update={"source": blob})
        if not (mime_type.startswith("text/") or mime_type.endswith(_TEXT_TYPES)):
            raise Invalid(f"it is {mime_type}, and a document must be a PDF or text.")
        if len(data) > LARGEST_TEXT:
            raise Invalid(f"a text document may have at most {LARGEST_TEXT // 2**20} MiB.")
        text = TextSource(media_type="text/plain", data=data.decode("utf-8-sig", "replace"))
        return block.model_copy(update={"source": text})
