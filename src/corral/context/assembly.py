"""Gathers the events of one model request and of its calls into a step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from corral.context import tokens
from corral.context.arrivals import STILL_RUNNING
from corral.context.units import Exchange, Step, content_of
from corral.domain.events import Event
from corral.domain.events.calls import Result, Use
from corral.domain.events.model import AgentMessage, RequestEnd
from corral.domain.messages import Text, Thinking, ToolCall


@dataclass(slots=True)
class OpenStep:
    id: str
    message_id: str | None = None
    text: str = ""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    reply: tuple[Text | Thinking | ToolCall, ...] | None = None
    exchanges: dict[str, Exchange] = field(default_factory=dict)

    def feed(self, event: Event) -> None:
        match event:
            case AgentMessage() if self.reply is None:
                self.message_id, self.text = event.id, "".join(block.text for block in event.content)
            case Use():
                self.calls[event.id] = ToolCall(event.private.provider_id or event.id, event.private.tool, event.input)
            case RequestEnd():
                self.reply = tuple(self._in_order(event))
            case Result(refers_to=str(call_id)) if call := self.calls.get(call_id):
                content = content_of(event.content)
                exchange = Exchange(call_id, call, event.id, content, event.is_error, tokens.of_parts(content))
                self.exchanges.setdefault(call_id, exchange)

    def detach(self) -> dict[str, ToolCall]:
        """Ends the step without the results that it lacks, and returns those calls."""
        running = {call_id: call for call_id, call in self.calls.items() if call_id not in self.exchanges}
        for call_id, call in running.items():
            self.exchanges[call_id] = Exchange(
                call_id, call, call_id, STILL_RUNNING, False, tokens.of_parts(STILL_RUNNING)
            )
        return running

    def finished(self, result_limit: int | None) -> Step | None:
        if self.reply is None or len(self.exchanges) < len(self.calls):
            return None
        exchanges = [self.exchanges[call_id] for call_id in self.calls]
        if result_limit is not None:
            limit = min(result_limit, _fair_share([each.whole_tokens for each in exchanges], 2 * result_limit))
            exchanges = [exchange.capped(limit) for exchange in exchanges]
        return Step(self.id, self.message_id, self.reply, tuple(exchanges))

    def _in_order(self, end: RequestEnd) -> Iterator[Text | Thinking | ToolCall]:
        text, calls = self.text, iter(self.calls.values())
        for item in end.private.layout:
            if isinstance(item, int):
                yield Text(text[:item])
                text = text[item:]
            else:
                yield next(calls) if item == "call" else item
        if text:
            yield Text(text)
        yield from calls


def _fair_share(sizes: list[int], total: int) -> int:
    """The largest size to which all can be held and stay within the total. Small ones leave more for the rest."""
    left = total
    for index, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - index)):
            return share
        left -= size
    return total
