"""The policies. Each is asked only when the view has outgrown its budget: until then, everything is appended.

Masking a little at every step sends fewer tokens but costs more, because it breaks the prompt cache every time.
"""

from collections.abc import Callable

from corral.domain.collection import ContextLoad, ContextPlan

Policy = Callable[[ContextLoad], ContextPlan]

# Shares of the budget. `bin/bench context` shows what a change to them does.
RECENT = 0.2
MASK_DOWN_TO = 0.3
MASKING_IS_ENOUGH_AT = 0.6
SLIDE_DOWN_TO = 0.4


def tiered(load: ContextLoad) -> ContextPlan:
    """Masks old results in one batch. When stubs and calls alone fill the view, it hands off."""
    recent = load.newest_within(load.budget * RECENT)
    errors = [result for step in load.steps for result in step.results if result.is_error]
    old = [result for step in load.steps[: len(load.steps) - recent] for result in step.results]
    mask, left = [], load.tokens
    for result in sorted(old, key=lambda result: not result.superseded):
        if result not in errors[-1:] and (result.superseded or left > load.budget * MASK_DOWN_TO):
            mask.append(result.event_id)
            left -= result.tokens
    if left <= load.budget * MASKING_IS_ENOUGH_AT:
        return ContextPlan(mask=mask)
    return ContextPlan(keep_steps=recent, summarise=True, digest=True)


def recent(load: ContextLoad) -> ContextPlan:
    return ContextPlan(keep_steps=load.newest_within(load.budget * SLIDE_DOWN_TO))


def summary(load: ContextLoad) -> ContextPlan:
    return ContextPlan(keep_steps=load.newest_within(load.budget * RECENT), summarise=True)


def retrieval(load: ContextLoad) -> ContextPlan:
    return ContextPlan(keep_steps=load.newest_within(load.budget * RECENT), retrieve=True)


BUILT_IN: dict[str, Policy | None] = {
    "tiered": tiered,
    "full": None,
    "recent": recent,
    "summary": summary,
    "retrieval": retrieval,
}
"""`full` neither collects nor caps."""
