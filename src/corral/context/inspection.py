"""A view, part by part, for a person who wants to know why the model did what it did."""

from collections.abc import Collection, Iterator

from corral.context import tokens
from corral.context.cutting import limit_of
from corral.context.health import Health, health_of
from corral.context.load import superseded
from corral.context.transcript import Transcript
from corral.context.units import Content, Note, NoteKind, Step, text_of
from corral.domain import json
from corral.domain.messages import Media, Text, Thinking, ToolResult
from corral.domain.wire import Wire

_NOTES: dict[NoteKind, tuple[str, str]] = {
    "message": ("user", "sent by the user"),
    "system": ("user", "a system message from the client"),
    "pin": ("user", "pinned"),
    "briefing": ("handoff", "handed over from another session"),
    "summary": ("harness", "stands for earlier steps"),
    "lesson": ("model", "its note on a dead end"),
    "notice": ("harness", "the model had to answer it"),
    "recap": ("harness", "the goal state, repeated against drift"),
    "retrieved": ("harness", "found in the log"),
    "report": ("thread", "a child's report"),
    "late_result": ("tool", "the result of a call that outlasted its step"),
    "loop_warning": ("harness", "the same call kept failing"),
    "guide": ("workspace", "the guide to its folder"),
    "skills": ("workspace", "the skills found there"),
    "skill": ("skill", "in use"),
    "source": ("order", "a source of the work order"),
    "memory": ("memory", "news of a memory store"),
}
_FORMS = {"whole": "a result", "capped": "cut on entry, for its size", "masked": "masked, to free room"}


class Part(Wire):
    kind: str
    event_id: str | None = None
    name: str | None = None
    tokens: int
    origin: str
    reason: str
    text: str


class LeftOut(Wire):
    first_event_id: str
    last_event_id: str
    count: int = 1
    tokens: int
    reason: str
    decided_by: str | None = None


class Inspection(Wire):
    request_id: str | None
    """The request that saw this view. Null for the view as it is now."""
    model: str | None
    policy: str | None
    budget: int | None
    tokens: int
    parts: list[Part]
    left_out: list[LeftOut]
    health: Health


def inspect(transcript: Transcript, request_id: str | None, changed_files: Collection[str] = ()) -> Inspection:
    setup, parts = transcript.setup, list(_parts(transcript))
    # The provider's count is known only for the whole, so each part gets its share of it.
    scale = transcript.tokens / max(1, sum(part.tokens for part in parts))
    parts = [part.model_copy(update={"tokens": int(part.tokens * scale)}) for part in parts]
    if parts:
        rest = transcript.tokens - sum(part.tokens for part in parts)
        parts[-1] = parts[-1].model_copy(update={"tokens": parts[-1].tokens + rest})
    return Inspection(
        request_id=request_id,
        model=setup.profile.id if setup else None,
        policy=setup.policy if setup else None,
        budget=limit_of(transcript) if setup else None,
        tokens=sum(part.tokens for part in parts),
        parts=parts,
        left_out=list(_left_out(transcript)),
        health=health_of(transcript, changed_files),
    )


def _parts(transcript: Transcript) -> Iterator[Part]:
    window = transcript.window
    if setup := transcript.setup:
        if setup.system:
            size = tokens.of_text(setup.system)
            yield Part(kind="system_prompt", tokens=size, origin="agent", reason="always in view", text=setup.system)
        for tool in setup.tools:
            size, text = tokens.of_tool(tool), json.text(tool)
            yield Part(kind="tool", name=tool.name, tokens=size, origin="agent", reason="offered", text=text)
    stale = superseded(window.steps())
    for unit in window.units:
        if isinstance(unit, Step):
            yield from _step(unit, window.hidden_ids, stale)
        elif (size := window.sizes[unit.id]) and (text := _shown(unit.content)):
            origin, reason = _NOTES[unit.kind]
            reason += "; superseded" * transcript.lasting.is_replaced(unit)
            name = unit.key and unit.key.removeprefix(f"{unit.kind} ")
            yield Part(
                kind=unit.kind, event_id=unit.id, name=name, tokens=size, origin=origin, reason=reason, text=text
            )


def _step(step: Step, hidden: Collection[str], stale: Collection[str]) -> Iterator[Part]:
    exchanges = [exchange for exchange in step.exchanges if exchange.call_id not in hidden]
    said = [part for message in step.messages(hidden) for part in message.parts]
    for kind, event_id, chosen in (("thinking", step.id, Thinking), ("reply", step.message_id, Text)):
        if parts := [part for part in said if isinstance(part, chosen)]:
            size, text = tokens.of_parts(parts), text_of(parts)
            yield Part(kind=kind, event_id=event_id, tokens=size, origin="model", reason=f"its {kind}", text=text)
    for each in exchanges:
        size, name, text = tokens.of_parts([each.call]), each.call.name, json.text(each.call.input)
        yield Part(
            kind="call", event_id=each.call_id, name=name, tokens=size, origin="model", reason="its call", text=text
        )
    for each, result in zip(exchanges, (part for part in said if isinstance(part, ToolResult)), strict=True):
        reason = (
            "excluded" if each.result_id in hidden else _FORMS[each.form] + "; superseded" * (each.result_id in stale)
        )
        size, name, text = tokens.of_parts([result]), each.call.name, _shown(result.content)
        yield Part(
            kind="result", event_id=each.result_id, name=name, tokens=size, origin="tool", reason=reason, text=text
        )


def _left_out(transcript: Transcript) -> Iterator[LeftOut]:
    window = transcript.window
    for gone in window.omissions:
        yield LeftOut(
            first_event_id=gone.first_event_id,
            last_event_id=gone.last_event_id,
            count=gone.units,
            tokens=gone.tokens,
            reason=gone.reason,
            decided_by=gone.decided_by,
        )
    sizes = {unit.id: tokens.of_parts(unit.content) for unit in window.units if isinstance(unit, Note)}
    for step in window.steps():
        sizes[step.message_id or ""] = tokens.of_text(text_of(step.reply))
        for each in step.exchanges:
            sizes |= {each.call_id: tokens.of_parts([each.call]) + each.whole_tokens, each.result_id: each.whole_tokens}
            if each.form != "whole" and each.result_id not in window.hidden_ids:
                size = each.whole_tokens - tokens.of_parts(each.content)
                yield LeftOut(
                    first_event_id=each.result_id, last_event_id=each.result_id, tokens=size, reason=_FORMS[each.form]
                )
    for cause, event_ids in window.hidden.items():
        reason = "superseded by a pin" if cause in transcript.pins else "excluded"
        for event_id in event_ids:
            size = sizes.get(event_id, 0)
            yield LeftOut(first_event_id=event_id, last_event_id=event_id, tokens=size, reason=reason, decided_by=cause)


def _shown(content: Content) -> str:
    return "\n".join(f"[{part.media_type}]" if isinstance(part, Media) else part.text for part in content)
