"""Finding the images and documents that the log keeps in blobs."""

from collections.abc import Iterable

from corral.domain.blocks import BlobSource
from corral.domain.events import Event


def digests_in(events: Iterable[Event]) -> set[str]:
    sources = (getattr(block, "source", None) for event in events for block in getattr(event, "content", ()))
    return {source.digest for source in sources if isinstance(source, BlobSource)}
