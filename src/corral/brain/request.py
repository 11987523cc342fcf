"""One model request, from the projected context to the events of its reply."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

from corral.brain.decide import needs_binding
from corral.brain.draft import Draft
from corral.brain.faults import describe
from corral.brain.parts import Parts
from corral.brain.permissions import logged
from corral.brain.pictures import Picture
from corral.brain.policies import policy_named
from corral.brain.situation import runnable
from corral.brain.state import fold
from corral.brain.toolbox import Toolbox
from corral.context import View, project
from corral.context.needs import Halt
from corral.domain.blocks import TextBlock
from corral.domain.events import Event
from corral.domain.events.calls import CallBound, Use
from corral.domain.events.model import (
    AgentMessage,
    AgentThinking,
    ContextConfigured,
    Ending,
    Failure,
    ModelUsage,
    Receipt,
    RequestEnd,
)
from corral.domain.events.session import ErrorType
from corral.domain.ids import new_event_id
from corral.domain.messages import Text, Thinking, Tokens, ToolCall
from corral.domain.resources.sessions import Refusal, RefusalCategory
from corral.domain.scope import Scope
from corral.models import ModelError, ModelRequest, Reply, cost

_ERROR_TYPES: dict[str, ErrorType] = {
    "overloaded": "model_overloaded_error",
    "rate_limited": "model_rate_limited_error",
    "billing": "billing_error",
}


class Requests:
    def __init__(self, parts: Parts, scope: Scope, toolbox: Toolbox, picture: Picture) -> None:
        self._parts, self._scope, self._toolbox, self._picture = parts, scope, toolbox, picture
        self._drafts: dict[str, Draft] = {}

    async def ask(self, request_id: str) -> list[Event]:
        """Returns early when something has to be logged first. The request is then still open, and is asked again."""
        draft = Draft(self._parts.store.hub, self._scope)
        self._drafts = {request_id: draft}
        try:
            return await self._ask(request_id, draft)
        except ModelError as error:
            setup = self._picture.transcript.setup
            failure = _failure(error, collects=bool(setup and setup.policy != "full"))
        except Exception as error:
            failure = Failure(type="unknown_error", message=describe(error, self._scope), retryable=False)
        return [self._end(request_id, draft.tokens, Ending(failure=failure), is_error=True)]

    def abort(self, request_id: str) -> RequestEnd:
        draft = self._drafts.get(request_id)
        return self._end(request_id, draft.tokens if draft else Tokens(), Ending(), is_error=True)

    async def _ask(self, request_id: str, draft: Draft) -> list[Event]:
        scope, transcript = self._scope, self._picture.transcript
        profile = await self._parts.models.profile(scope.agent.model.id)
        setup = await self._toolbox.refresh(profile, self._picture)
        notices = transcript.lasting.news(self._toolbox.take_notices())
        first = notices + ([] if setup == transcript.setup else [ContextConfigured(setup=setup)])
        if first:
            return first
        view = project(transcript, await policy_named(setup.policy))
        if isinstance(view, Halt):
            failure = Failure(type=view.error, message=view.message, retryable=False)
            return [self._end(request_id, Tokens(), Ending(failure=failure), is_error=True)]
        if not isinstance(view, View):
            return await self._parts.collector.meet(view, scope, transcript)
        await self._parts.pictures.save_if_due(scope, self._picture)
        request = ModelRequest(
            config=scope.agent.model,
            profile=setup.profile,
            system=view.system,
            tools=view.tools,
            messages=view.messages,
            load=partial(self._parts.blobs.get, scope.workspace_id),
            cache_key=scope.thread_id,
        )
        reply = await self._parts.models.ask(request, draft)
        draft.usage(reply.tokens)
        events = await self._parts.judge.review(scope, list(self._events_of(request_id, reply, draft)))
        return [*events, *self._ready_bindings(events)]

    def _events_of(self, request_id: str, reply: Reply, draft: Draft) -> Iterator[Event]:
        reasoned = any(isinstance(part, Thinking) for part in reply.parts)
        text = "".join(part.text for part in reply.parts if isinstance(part, Text))
        if draft.thinking_id:
            yield AgentThinking(id=draft.thinking_id)
        if text.strip():
            yield AgentMessage(id=draft.message_id or new_event_id(), content=[TextBlock(text=text)])
        for call in (part for part in reply.parts if isinstance(part, ToolCall)):
            if reply.stop == "refusal":
                call = replace(call, fault="The reply was refused by its provider, so this call did not run.")
            yield logged(call, self._toolbox.tools, keep_id=reasoned)
        layout = tuple(_layout(reply, with_text=bool(text.strip()))) if reasoned else ()
        ending = Ending(refusal=_refusal(reply), cut_off=reply.stop == "length", layout=layout)
        yield self._end(request_id, reply.tokens, ending, is_error=False)

    def _ready_bindings(self, events: Sequence[Event]) -> Iterator[CallBound]:
        """Binds the calls whose hands are already there, in the commit that logs them."""
        state = self._picture.state
        if state.calls:  # With async tools, an earlier call may be being bound.
            return
        for use in (event for event in events if isinstance(event, Use)):
            state = fold(state, use)
        for call in filter(needs_binding, runnable(state)):
            if (binding := self._toolbox.tools[call.use.private.runner].bound(self._scope)) is not None:
                yield CallBound(tool_use_id=call.id, binding=binding, epoch=self._scope.epoch)

    def _end(self, request_id: str, tokens: Tokens, ending: Ending, *, is_error: bool) -> RequestEnd:
        setup, model = self._picture.transcript.setup, self._scope.agent.model
        receipt = Receipt(model=model.id, cost_usd=cost(setup.profile, tokens, model) if setup else None)
        usage = ModelUsage.of(tokens)
        private = ending.model_copy(update={"notes": receipt})
        return RequestEnd(model_request_start_id=request_id, is_error=is_error, model_usage=usage, private=private)


def _failure(error: ModelError, *, collects: bool) -> Failure:
    kind = _ERROR_TYPES.get(error.kind, "model_request_failed_error")
    if error.kind == "too_long" and collects:  # The logged failure lowers the budget, so the retry is smaller.
        return Failure(type=kind, message=error.message, retryable=True, retry_after=0, too_long=True)
    return Failure(type=kind, message=error.message, retryable=error.retryable, retry_after=error.retry_after)


def _layout(reply: Reply, *, with_text: bool) -> Iterator[int | Literal["call"] | Thinking]:
    for part in reply.parts:
        if isinstance(part, Thinking):
            yield part
        elif isinstance(part, ToolCall):
            yield "call"
        elif with_text:
            yield len(part.text)


def _refusal(reply: Reply) -> Refusal | None:
    if reply.stop != "refusal":
        return None
    category = next((known for known in get_args(RefusalCategory) if known == reply.refusal_category), None)
    return Refusal(category=category, explanation=reply.refusal_explanation)
