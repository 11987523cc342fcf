"""A reply while it streams in, in no provider's dialect."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from corral.domain import json
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject
from corral.domain.messages import Text, Thinking, Tokens, ToolCall
from corral.models.exchange import ModelError, Progress, Reply, Stop
from corral.models.prompt import Prompt

_CUT_OFF = "The call was cut off by the output token limit, so it was not run. Make it again with less in it."
_MOST_CHARACTERS = 16 << 20


@dataclass(slots=True)
class OpenCall:
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)


class Draft:
    def __init__(self, prompt: Prompt, progress: Progress) -> None:
        self.stop: Stop = "end"
        self.refusal_category: str | None = None
        self.refusal_explanation: str | None = None
        self._prompt = prompt
        self._progress = progress
        self._parts: list[list[str] | JsonObject | OpenCall] = []
        self._tokens = Tokens()
        self._held = ""
        self._size = 0

    def text(self, delta: str) -> None:
        self.grow(delta)
        delta, self._held = self._held + delta, ""
        if delta and "\ud800" <= delta[-1] <= "\udbff":  # The other half of this character comes next.
            delta, self._held = delta[:-1], delta[-1]
        self._write(delta)

    def thinking(self, delta: str = "") -> None:
        self.grow(delta)
        self._progress.thinking()

    def refusal(self, delta: str) -> None:
        self.stop = "refusal"
        self.refusal_explanation = (self.refusal_explanation or "") + self.grow(delta)

    def keep(self, payload: JsonObject) -> JsonObject:
        """Holds the place of something that the provider needs back. The reader may go on filling it in."""
        self._parts.append(payload)
        return payload

    def call(self, call_id: str | None, name: str | None) -> OpenCall:
        call = OpenCall(call_id or f"call_{uuid.uuid4().hex[:24]}", name or "")
        self._parts.append(call)
        return call

    def usage(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._progress.usage(tokens)

    def grow(self, delta: str) -> str:
        """Counts what a stream adds, so that one without end cannot take all memory."""
        self._size += len(delta)
        if self._size > _MOST_CHARACTERS:
            raise ModelError(f"The reply went on past {_MOST_CHARACTERS:,} characters.")
        return delta

    def finish(self) -> Reply:
        self._write(self._held)
        # Some servers report a normal end even when they stop at the limit.
        at_limit = self.stop == "length" or self._tokens.output >= self._prompt.request.profile.max_output_tokens
        parts: list[Text | Thinking | ToolCall] = []
        for part in self._parts:
            match part:
                case list():
                    parts.append(Text("".join(part)))
                case OpenCall():
                    parts.append(self._call(part, cut_off=at_limit and part is self._parts[-1]))
                case dict() if part:
                    parts.append(Thinking(self._prompt.origin, json.clean(part)))
        category, explanation = json.clean([self.refusal_category, self.refusal_explanation])
        return Reply(tuple(parts), self._tokens, self.stop, category, explanation)

    def _write(self, delta: str) -> None:
        if not (delta := json.clean(delta)):
            return
        if self._parts and isinstance(last := self._parts[-1], list):
            last.append(delta)
        else:
            self._parts.append([delta])
        self._progress.text(delta)

    def _call(self, call: OpenCall, *, cut_off: bool) -> ToolCall:
        name = json.clean(call.name) or "unnamed"
        arguments, fault = _arguments("".join(call.arguments))
        if self.stop == "refusal":
            fault = "The reply ended in a refusal, so the call was not run."
        elif cut_off:
            fault = _CUT_OFF
        return ToolCall(json.clean(call.id), self._prompt.real_names.get(name, name), arguments, fault)


def _arguments(text: str) -> tuple[JsonObject, str | None]:
    try:
        value = json.parse(text.strip() or "{}")
    except Invalid as error:
        return {}, f"The call was not run, because its arguments are cut off or malformed. {error.message}"
    if isinstance(value, dict):
        return value, None
    return {}, "The call was not run, because its arguments are not a JSON object."


def count(usage: Mapping[str, object] | None, name: str) -> int:
    """Compatible servers leave counts out, or send null."""
    value = usage.get(name) if usage else None
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0
