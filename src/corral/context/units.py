"""What a view is made of. A unit stays or goes whole, so no call is ever parted from its result."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from corral.context import tokens
from corral.domain.blocks import BlobSource, Block, DocumentBlock, SearchResultBlock, TextBlock, TextSource
from corral.domain.events.context import AppendedKind
from corral.domain.messages import Media, Message, Text, Thinking, ToolCall, ToolResult

Content = tuple[Text | Media, ...]
NoteKind = Literal[
    "message", "system", "briefing", "pin", "summary", "lesson", "notice", "report", "late_result", AppendedKind
]

_EXCERPT_TOKENS = 150
_POINTER_TOKENS = 50
_EXCLUDED = (Text("[The user took this result out of view.]"),)


@dataclass(frozen=True, slots=True)
class Note:
    """Words to the model, from the user or the harness."""

    id: str
    kind: NoteKind
    content: Content
    key: str | None = None
    repeats: tuple[str, ...] = ()

    def messages(self, hidden: Container[str]) -> Sequence[Message]:
        if any(event_id in hidden for event_id in (self.id, *self.repeats)):
            return ()
        return (Message("system" if self.kind == "system" else "user", self.content),)


@dataclass(frozen=True, slots=True)
class Exchange:
    call_id: str
    call: ToolCall
    result_id: str
    content: Content
    is_error: bool
    whole_tokens: int
    form: Literal["whole", "capped", "masked"] = "whole"
    excerpt: str = ""
    """What a summary can still use of a masked result."""

    def capped(self, limit: int) -> "Exchange":
        content = self.content if self.whole_tokens <= limit else capped(self.content, self.result_id, limit)
        return self if content is self.content else replace(self, content=content, form="capped")

    def masked(self) -> "Exchange":
        excerpt = abridged(text_of(self.content), _EXCERPT_TOKENS)
        return replace(self, content=self.stub(), form="masked", excerpt=excerpt)

    def stub(self) -> Content:
        return (Text(f"[{self.whole_tokens:,} tokens out of view: recall {self.result_id}]"),)


@dataclass(frozen=True, slots=True)
class Step:
    """A reply of the model, with the results of its calls. `id` is that of the request's start."""

    id: str
    message_id: str | None
    reply: tuple[Text | Thinking | ToolCall, ...]
    exchanges: tuple[Exchange, ...]

    def messages(self, hidden: Container[str]) -> Sequence[Message]:
        shown = [exchange for exchange in self.exchanges if exchange.call_id not in hidden]
        reply = self.reply
        if len(shown) < len(self.exchanges) or self.message_id in hidden:
            # Reasoning goes too, since it may speak of what was excluded.
            said = () if self.message_id in hidden else (part for part in reply if isinstance(part, Text))
            reply = (*said, *(exchange.call for exchange in shown))
        results = tuple(
            ToolResult(each.call.id, _EXCLUDED if each.result_id in hidden else each.content, each.is_error)
            for each in shown
        )
        return [message for message in (Message("assistant", reply), Message("user", results)) if message.parts]


Unit = Note | Step


def text_of(content: Iterable[object]) -> str:
    return "\n".join(part.text for part in content if isinstance(part, Text))


def abridged(text: str, limit: float) -> str:
    return text if tokens.of_text(text) <= limit else f"{tokens.head(text, limit / 2)} … {tokens.tail(text, limit / 2)}"


def capped(content: Content, event_id: str, limit: int | None) -> Content:
    """Its start and end, with a pointer to the rest."""
    if limit is None or (whole := tokens.of_parts(content)) <= limit:
        return content
    text, room = text_of(content), max(0, limit - _POINTER_TOKENS)
    # The first image stays whatever it costs: without it, recalling an image could never work.
    media = [part for part in content if isinstance(part, Media)]
    kept = media[: max(1, room // 2 // tokens.of_parts(media[:1]))] if media else []
    room = max(room - tokens.of_parts(kept), room // 4)
    if tokens.of_text(text) > room:
        pointer = f"\n[Cut here from about {whole:,} tokens. recall {event_id} has all of it.]\n"
        text = tokens.head(text, room / 2) + pointer + tokens.tail(text, room / 2)
    elif len(kept) == len(media):
        return content
    if len(kept) < len(media):
        text += f"\n[{len(media) - len(kept)} more attachments are left out. recall {event_id} has them.]"
    return (Text(text), *kept)


def content_of(blocks: Iterable[Block]) -> Content:
    return tuple(part for block in blocks for part in _parts(block))


def _parts(block: Block) -> Iterator[Text | Media]:
    if isinstance(block, TextBlock):
        yield Text(block.text)
    elif isinstance(block, SearchResultBlock):
        yield Text("\n".join([block.title, block.source, *(passage.text for passage in block.content)]))
    else:
        title, context = (block.title, block.context) if isinstance(block, DocumentBlock) else (None, None)
        if isinstance(block.source, TextSource):
            yield Text("\n\n".join(filter(None, [title, context, block.source.data])))
        elif isinstance(block.source, BlobSource):
            if context:
                yield Text(context)
            yield Media(block.source.media_type, block.source.digest, title)
