"""Describes a view to a policy."""

from collections.abc import Iterable

from corral.context import tokens
from corral.context.ledger import path_of
from corral.context.transcript import Transcript
from corral.context.units import Step
from corral.domain.collection import ContextLoad, ResultLoad, StepLoad
from corral.domain.json import dumps

WORTH_MASKING = 40


def load_of(transcript: Transcript, budget: int) -> ContextLoad:
    """Its figures are estimates, and so is `budget`."""
    window = transcript.window
    stale = superseded(window.steps())
    steps = []
    for step in window.steps():
        shown = (each for each in step.exchanges if window.hidden_ids.isdisjoint((each.call_id, each.result_id)))
        freed = ((each, tokens.of_parts(each.content) - tokens.of_parts(each.stub())) for each in shown)
        results = [
            ResultLoad(each.result_id, gain, each.is_error, each.result_id in stale)
            for each, gain in freed
            if gain >= WORTH_MASKING
        ]
        steps.append(StepLoad(window.sizes[step.id], results))
    return ContextLoad(budget, transcript.estimate, steps)


def superseded(steps: Iterable[Step]) -> set[str]:
    """The results whose call was made again later, or whose file was written over."""
    stale, later_calls, overwritten = set(), set(), set()
    for exchange in reversed([exchange for step in steps for exchange in step.exchanges]):
        call, path = exchange.call, path_of(exchange.call)
        key = dumps([call.name, call.input])
        if key in later_calls or (call.name == "read" and path in overwritten):
            stale.add(exchange.result_id)
        later_calls.add(key)
        if call.name == "write" and not exchange.is_error:
            overwritten.add(path)
    return stale
