"""A request's body on its way out. Swapping changes its length, which a server has to be told beforehand."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile

from corral.egress.injection import Swap
from corral.egress.link import PIECE
from corral.egress.peer import Headers, header, without

LARGEST_SWAPPED = 16 << 20
"""Many servers refuse a body of unknown length, so one that is too large to measure goes out as it is."""


@asynccontextmanager
async def swapped(
    headers: Headers, pieces: AsyncIterator[bytes], swap: Swap, scratch: Path
) -> AsyncIterator[tuple[Headers, AsyncIterator[bytes]]]:
    length = int(header(headers, b"content-length") or 0)
    if swap and header(headers, b"transfer-encoding"):
        yield headers, swap.stream(pieces)
    elif swap and 0 < length <= LARGEST_SWAPPED:
        # The file gets the placeholders. No secret is written to disk.
        with SpooledTemporaryFile(4 * PIECE, dir=str(scratch)) as spool:

            async def saved() -> AsyncIterator[bytes]:
                async for piece in pieces:
                    spool.write(piece)
                    yield piece

            async def replayed() -> AsyncIterator[bytes]:
                spool.seek(0)
                for piece in iter(partial(spool.read, PIECE), b""):
                    yield piece

            length = 0
            async for piece in swap.stream(saved()):
                length += len(piece)
            yield [*without(headers, b"content-length"), (b"Content-Length", b"%d" % length)], swap.stream(replayed())
    else:
        yield headers, pieces
