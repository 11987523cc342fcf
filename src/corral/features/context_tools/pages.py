"""Cuts events into pages that enter the context whole. An offset counts characters, and an attachment as one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from corral.context import tokens
from corral.context.units import Content, text_of
from corral.domain.blocks import BlobSource, Block, DocumentBlock, ImageBlock, TextBlock
from corral.domain.errors import Invalid
from corral.domain.messages import Media, Text

_FOOTER_TOKENS = 60
_SMALLEST_PIECE = 20
_NEARLY_FULL = 0.8


@dataclass(frozen=True, slots=True)
class Section:
    heading: str
    content: Content


def page(sections: Sequence[Section], offset: int, room: int, way_on: Callable[[int], str]) -> list[Block]:
    """`way_on` words the call that gets the page at an offset."""
    total = sum(_length(part) for section in sections for part in section.content)
    if offset >= total:
        raise Invalid(f"The offset is past the end, which is at {total - 1}.")
    parts, end = _fill(sections, offset, room - _FOOTER_TOKENS)
    if end < total:
        parts.append(Text(f"[{total - end:,} more characters: {way_on(end)}]"))
    return list(_blocks(parts))


def _length(part: Text | Media) -> int:
    return len(part.text) + 1 if isinstance(part, Text) else 1


def _fill(sections: Sequence[Section], offset: int, room: int) -> tuple[list[Text | Media], int]:
    """What fits, and where it ends. However small the room, a page has something, so paging comes to an end."""
    parts: list[Text | Media] = []
    position = 0
    for section in sections:
        # Every page names the events on it, which is how an exclusion later finds copies of them.
        heading = [Text(f"[{section.heading}{f', from offset {offset}' if position < offset else ''}]")]
        for part in section.content:
            start, position = max(position, offset), position + _length(part)
            if position <= offset:
                continue
            room -= tokens.of_parts(heading)
            rest = Text(part.text[start - position + _length(part) :]) if isinstance(part, Text) else part
            if (size := tokens.of_parts([rest])) <= room or (isinstance(rest, Media) and not parts):
                parts, heading, room = [*parts, *heading, rest], [], room - size
            elif isinstance(rest, Media) or (parts and room < _SMALLEST_PIECE):
                return parts, start
            else:
                piece = _start_of(rest.text, max(room - tokens.of_parts([Text("")]), _SMALLEST_PIECE))
                return [*parts, *heading, Text(piece)], start + len(piece) + (piece == rest.text)
    return parts, position


def _start_of(text: str, room: int) -> str:
    piece = tokens.head(text, room)
    return piece[: piece.rfind("\n", int(len(piece) * _NEARLY_FULL)) + 1] or piece


def _blocks(parts: Sequence[Text | Media]) -> Iterator[Block]:
    for is_text, run in groupby(parts, lambda part: isinstance(part, Text)):
        if is_text:
            yield TextBlock(text=text_of(run))
        else:
            yield from (_attachment(part) for part in run if isinstance(part, Media))


def _attachment(media: Media) -> Block:
    source = BlobSource(media_type=media.media_type, digest=media.digest)
    if media.media_type.startswith("image/"):
        return ImageBlock(source=source)
    return DocumentBlock(source=source, title=media.title)
