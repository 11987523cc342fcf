"""What a child gives its parent. However its turn ends, the parent hears of it in the commit that ends it."""

from collections.abc import Iterator, Sequence

from corral.brain.pictures import Pictures
from corral.brain.typed_tool import TypedTool, arguments
from corral.context import Transcript, handoff
from corral.context.ledger import describe
from corral.context.units import Step, abridged, text_of
from corral.domain.blocks import TextBlock
from corral.domain.events.context import Words
from corral.domain.events.threads import MessageSent
from corral.domain.scope import Scope
from corral.domain.wire import Wire
from corral.features.teams.delegation import IN_ORDER, steps_since_message
from corral.ports import TURN_ENDS, Call, Outcome, Verdict

CHILD_PROMPT = (
    "Another agent gave you this task, and sees none of your work. Your last message is your report to it: "
    "give what you found and did, briefly and with exact names, and say what you could not do."
)
FINDINGS_TOKENS = 1500

_RECENT_STEPS, _EXCERPT_TOKENS = 8, 150
_ENDINGS = {
    "interrupted": "Stopped by the user before finishing. send_to_agent resumes it.",
    "refusal": "Its model refused to go on.",
    "retries_exhausted": "Failed before finishing, and has ended.",
}


class Message(Wire):
    message: Words


class SendToParent(TypedTool):
    name = "send_to_parent"
    summary = "Send a message to the agent that gave you your task."
    details = "If it is your last call, it is your report."
    shape = Message
    conduct = IN_ORDER

    async def run(self, call: Call) -> Outcome:
        sent = TextBlock(text="Sent. If you have more to report, send that too.")
        return Outcome([sent], events=[_to_parent(call.scope, arguments(call, Message).message)])


class Reports:
    """A `Gate`."""

    name = "report"

    def __init__(self, pictures: Pictures) -> None:
        self._pictures = pictures

    def stops(self, scope: Scope) -> frozenset[str]:
        return TURN_ENDS if scope.assignment and scope.assignment.shown else frozenset()

    async def check(self, scope: Scope, stop: str) -> Verdict:
        state, transcript = self._pictures.state(scope), self._pictures.current(scope)
        steps = steps_since_message(transcript)
        if stop in _ENDINGS:
            opening = " ".join(filter(None, [_ENDINGS[stop], state.error]))
            text = handoff.compose("unfinished", opening, _findings(transcript, steps), FINDINGS_TOKENS)
        elif _has_reported(steps):
            return Verdict()
        else:
            text = _last_words(steps)
        return Verdict(events=[_to_parent(scope, text)])


def _has_reported(steps: Sequence[Step]) -> bool:
    """A message that went out beside other calls was written before their results, so it is no report."""
    last_calls = next((step.exchanges for step in steps if step.exchanges), ())
    return bool(last_calls) and all(each.call.name == SendToParent.name and not each.is_error for each in last_calls)


def _last_words(steps: Sequence[Step]) -> str:
    """Every reply with which it meant to end: one may have been cut off at the token limit, or sent back by a gate."""
    endings = [step for step in reversed(steps) if not step.exchanges or step is steps[0]]
    questions = [each.call.input.get("question") for step in endings for each in step.exchanges]
    words = [*(text_of(step.reply) for step in endings), *(each for each in questions if isinstance(each, str))]
    return "\n".join(words).strip() or "Finished, with nothing to say."


def _findings(transcript: Transcript, steps: Sequence[Step]) -> dict[str, list[str]]:
    """Made by code, since the model may be what failed."""

    def lines(step: Step) -> Iterator[str]:
        for each in reversed(step.exchanges):
            if not each.is_error:
                result = abridged(each.excerpt or text_of(each.content), _EXCERPT_TOKENS)
                yield f"- {describe(each.call)} [{each.result_id}]: {result}"
        if words := text_of(step.reply).strip():
            yield f"- It said: {abridged(words, _EXCERPT_TOKENS)}"

    return {
        "Its earlier notes": [abridged(transcript.summary, FINDINGS_TOKENS / 3)] if transcript.summary else [],
        "Its last steps, newest first": [line for step in steps[:_RECENT_STEPS] for line in lines(step)],
        "Files that it wrote": handoff.cited(transcript.ledger.written.values(), ()),
    }


def _to_parent(scope: Scope, text: str) -> MessageSent:
    assert scope.parent_id, "only a child is offered this"
    return MessageSent(to_session_thread_id=scope.parent_id, content=[TextBlock(text=text)])
