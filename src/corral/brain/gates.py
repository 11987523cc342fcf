"""Running a gate."""

from collections.abc import Sequence

from corral.brain.faults import describe
from corral.domain.events import Event
from corral.domain.events.model import Notice
from corral.domain.events.session import GateChecked, Problem, RetryStatus, SessionError
from corral.domain.scope import Scope
from corral.ports import EVERY_STOP, Gate


def stops(gates: Sequence[Gate], scope: Scope) -> dict[str, frozenset[str]]:
    """A gate that cannot say is run, where its fault does no more than fail one check."""

    def of(gate: Gate) -> frozenset[str]:
        try:
            return gate.stops(scope)
        except Exception as error:
            describe(error, scope)
            return EVERY_STOP

    return {gate.name: of(gate) for gate in gates}


async def check(gates: Sequence[Gate], name: str, scope: Scope, stop: str) -> list[Event]:
    """A gate that raises is reported and then passed, so that it cannot keep a thread from ever going idle."""
    gate = next(gate for gate in gates if gate.name == name)
    try:
        verdict = await gate.check(scope, stop)
    except Exception as error:
        message = f"The {name} check failed: {describe(error, scope)}"
        problem = Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="exhausted"))
        return [SessionError(error=problem), GateChecked(gate=name)]
    sent_back = [Notice(text=verdict.feedback)] if verdict.feedback and stop == "end_turn" else []
    return [*verdict.events, GateChecked(gate=name), *sent_back]
