"""A thread's whole conversation, built up one event at a time."""

from collections.abc import Iterable, Iterator

from corral.domain.blocks import BlobSource, Block, DocumentBlock, SearchResultBlock, TextBlock, TextSource
from corral.domain.events import Event
from corral.domain.events.calls import Result, Use
from corral.domain.events.inputs import SystemMessage, UserMessage
from corral.domain.events.model import AgentMessage, ContextConfigured, Notice, RequestEnd, Setup
from corral.domain.messages import Media, Message, Part, Text, ToolCall, ToolResult


class Transcript:
    """Messages are only ever added, and each keeps its identity, so adapters can cache what they make of them."""

    def __init__(self) -> None:
        self.setup: Setup | None = None
        self.messages: list[Message] = []
        self._text = ""
        self._calls: dict[str, ToolCall] = {}
        self._results: dict[str, ToolResult] = {}
        self._held: list[Message] = []
        self._provider_ids: set[str] = set()

    def feed(self, event: Event) -> None:
        match event:
            case ContextConfigured():
                self.setup = event.setup
            case UserMessage():
                self._say(Message("user", parts_of(event.content)))
            case SystemMessage():
                self._say(Message("system", parts_of(event.content)))
            case Notice():
                self._say(Message("user", (Text(event.text),)))
            case AgentMessage():
                self._text += "".join(block.text for block in event.content)
            case Use():
                self._calls[event.id] = ToolCall(self._id_for_model(event), event.private.tool, event.input)
            case RequestEnd():
                if parts := tuple(self._reply(event)):
                    self.messages.append(Message("assistant", parts))
                self._text = ""
            case Result(refers_to=str(call_id)) if call_id in self._calls:
                self._results[call_id] = ToolResult(self._calls[call_id].id, parts_of(event.content), event.is_error)
                if len(self._results) == len(self._calls):
                    self.messages.append(Message("user", tuple(self._results[each] for each in self._calls)))
                    self.messages += self._held
                    self._calls, self._results, self._held = {}, {}, []

    def _say(self, message: Message) -> None:
        """Nothing may come between calls and their results."""
        (self._held if self._calls else self.messages).append(message)

    def _id_for_model(self, use: Use) -> str:
        theirs = use.private.provider_id
        if not theirs or theirs in self._provider_ids:
            return use.id
        self._provider_ids.add(theirs)
        return theirs

    def _reply(self, end: RequestEnd) -> Iterator[Part]:
        text, calls = self._text, iter(self._calls.values())
        for item in end.private.layout:
            if isinstance(item, int):
                yield Text(text[:item])
                text = text[item:]
            else:
                yield next(calls) if item == "call" else item
        if text:
            yield Text(text)
        yield from calls


def parts_of(blocks: Iterable[Block]) -> tuple[Text | Media, ...]:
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
