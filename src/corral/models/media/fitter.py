"""Decides what becomes of each image and PDF in a conversation."""

import asyncio
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from corral.domain.errors import NotFound
from corral.domain.messages import Media, Part, Text, ToolResult
from corral.models.exchange import ModelRequest
from corral.models.history import Turn
from corral.models.lru import Lru
from corral.models.media.attachment import Attachment, Unusable
from corral.models.media.images import fit_image
from corral.models.media.pdfs import MOST_PAGES, fit_pdf

_BYTES_PER_REQUEST = 20 << 20
_CACHED_BYTES = 48 << 20
_CACHED_SHARES = 10_000
_TOO_MANY = "it made room for newer attachments"


class MediaFitter:
    def __init__(self) -> None:
        self._fitted = Lru[Attachment | str | Unusable](_CACHED_BYTES)
        self._shares = Lru[float](_CACHED_SHARES)
        self._decoders = asyncio.Semaphore(2)

    async def fit(self, turns: list[Turn], request: ModelRequest) -> tuple[list[Turn], dict[str, Attachment]]:
        """The turns with text in place of the media that cannot be sent, and the rest of the media by digest."""
        if not (media := [item for turn in turns for item in turn.media]):
            return turns, {}
        first = _first_kept([1] * len(media), request.profile.max_attachments)
        first += _first_kept([await self._share(item, request) for item in media[first:]], 1)
        attachments: dict[str, Attachment] = {}
        parts: list[Text | Media] = [_note(item, _TOO_MANY) for item in media[:first]]
        for item in media[first:]:
            match fitted := await self._fit(item, request):
                case Attachment():
                    attachments[item.digest] = fitted
                    parts.append(item)
                case str():
                    parts.append(Text(f"[The text of {_label(item)}, a PDF]\n{fitted}"))
                case Unusable():
                    parts.append(_note(item, str(fitted)))
        remaining = iter(parts)
        return [_substitute(turn, remaining) if turn.media else turn for turn in turns], attachments

    async def _share(self, item: Media, request: ModelRequest) -> float:
        """How much of a request's allowance it takes. This outlasts its bytes, which a dropped item does not need."""
        if (share := self._shares.get(_key(item, request))) is None:
            fitted, share = await self._fit(item, request), 0
            if isinstance(fitted, Attachment):
                share = max(len(fitted.base64) / _BYTES_PER_REQUEST, fitted.pages / MOST_PAGES)
            self._shares.put(_key(item, request), share)
        return share

    async def _fit(self, item: Media, request: ModelRequest) -> Attachment | str | Unusable:
        if (fitted := self._fitted.get(_key(item, request))) is None:
            try:
                async with self._decoders:
                    fitted = await _convert(item, request)
            except Unusable as reason:
                fitted = Unusable(str(reason))  # Without the traceback, which holds the file's bytes.
            size = len(fitted.base64 if isinstance(fitted, Attachment) else str(fitted))
            self._fitted.put(_key(item, request), fitted, size + 1000)
        return fitted


async def _convert(item: Media, request: ModelRequest) -> Attachment | str:
    try:
        data = await request.load(item.digest)
    except (FileNotFoundError, NotFound):
        raise Unusable("its data is gone") from None
    if data[:1024].lstrip().startswith(b"%PDF-"):
        return await fit_pdf(data, request.profile)
    if not request.profile.images:
        raise Unusable("this model cannot see images")
    return await asyncio.to_thread(fit_image, data)


def _key(item: Media, request: ModelRequest) -> Hashable:
    """Has the thread in it, so that knowing a digest gives no access to another workspace's blob."""
    profile = request.profile
    return request.cache_key, item.digest, profile.images, profile.pdfs, profile.context_window


def _first_kept(weights: Sequence[float], limit: float) -> int:
    """Each time the limit is passed the oldest go, down to half of it, so that the prefix changes seldom."""
    first, total = 0, 0.0
    for index, weight in enumerate(weights):
        total += weight
        if total > limit:
            while first < index and total > limit / 2:
                total -= weights[first]
                first += 1
    return first


def _substitute(turn: Turn, stand_ins: Iterator[Text | Media]) -> Turn:
    """Takes one of `stand_ins` for each item of the turn's media."""
    parts: list[Part] = []
    for part in turn.parts:
        if isinstance(part, ToolResult):
            content = tuple(next(stand_ins) if isinstance(item, Media) else item for item in part.content)
            parts.append(replace(part, content=content))
        else:
            parts.append(next(stand_ins) if isinstance(part, Media) else part)
    return Turn(turn.role, parts)


def _label(item: Media) -> str:
    return f'the attachment "{item.title[:200]}"' if item.title else "an attachment"


def _note(item: Media, reason: str) -> Text:
    return Text(f"[Left out: {_label(item)}, because {reason}.]")
