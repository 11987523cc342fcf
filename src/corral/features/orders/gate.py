"""What it means for an order that its thread is about to stop."""

from functools import partial

from corral.api.core import Core
from corral.brain.faults import describe
from corral.domain.events import Event
from corral.domain.resources.orders import Checked, Ended, Ending, Halted, Reason
from corral.domain.scope import Scope
from corral.features.orders import receipts, wording
from corral.features.orders.halting import halt, open_order
from corral.features.orders.verification import Verification
from corral.operations.orders import STOPS, Progress
from corral.ports import EVERY_STOP, Verdict


class OrderGate:
    name = "work order"

    def __init__(self, core: Core) -> None:
        self._core = core

    def stops(self, scope: Scope) -> frozenset[str]:
        if not scope.work_order_id:
            return frozenset()
        return frozenset({"requires_action"}) if scope.parent_id else EVERY_STOP - {"delegated"}

    async def check(self, scope: Scope, stop: str) -> Verdict:
        if not (progress := await open_order(self._core.store, scope)):
            return Verdict()
        try:
            return await self._decide(scope, progress, stop)
        except Exception as error:  # A gate that raises is passed, which would leave the order without an end.
            return await self._end(scope, _failed("error", f"The work could not be checked: {describe(error, scope)}"))

    async def _decide(self, scope: Scope, progress: Progress, stop: str) -> Verdict:
        order, halted = progress.stored.order, progress.halted
        match stop:
            case "end_turn":
                return await self._verify(scope, progress)
            case "asked" | "requires_action" if order.on_ask != "fail":
                return Verdict()
            case "requires_action":
                why = Halted(reason="asked", message="A call needed a person or a client, and on_ask is fail.")
                await self._core.store.write(scope.workspace_id, lambda tx: halt(tx, scope.session_id, why))
                return Verdict()
            case "asked":
                ending = _failed("asked", "The agent asked a question, and on_ask is fail.")
            case "interrupted" if halted:
                status = "unverified" if halted.reason == "dry_run" else "failed"
                ending = Ending.model_validate({"status": status, "reason": halted.reason, "message": halted.message})
            case _:
                ending = STOPS.get(stop) or _failed("interrupted", "It was interrupted.")
        if order.protect:
            await Verification(self._core, scope, progress).restore()
        return await self._end(scope, ending)

    async def _verify(self, scope: Scope, progress: Progress) -> Verdict:
        order = progress.stored.order
        success = Ending(status="verified" if order.verify else "unverified")
        if not (order.verify or order.protect or order.scope is not None):
            return await self._end(scope, success)
        checked = await Verification(self._core, scope, progress).attempt()
        if checked.passed:
            return await self._end(scope, success, checked)
        failures = 1 + sum(not each.passed for each in progress.attempts[progress.earlier_attempts :])
        if (left := order.limits.attempts - failures) > 0:
            return Verdict(wording.feedback(checked, left), [checked])
        return await self._end(scope, _failed("checks", _why(checked, failures)), checked)

    async def _end(self, scope: Scope, ending: Ending, *before: Event) -> Verdict:
        closing = await self._core.store.read(
            scope.workspace_id, partial(receipts.closing, session_id=scope.session_id)
        )
        return Verdict(events=[*before, Ended(**dict(ending), closing=closing)])


def _failed(reason: Reason, message: str) -> Ending:
    return Ending(status="failed", reason=reason, message=message)


def _why(checked: Checked, attempts: int) -> str:
    after = f"After {attempts} attempt{'s' * (attempts > 1)}"
    if checked.out_of_scope:
        return f"{after}, there are changes outside the scope: {wording.listed(checked.out_of_scope)}."
    return f"{after}, the checks do not pass."
