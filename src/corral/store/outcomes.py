"""How each of a session's outcomes stands: a fold of their events, kept beside the log."""

from typing import ClassVar

from corral.domain import clock
from corral.domain.events import Event
from corral.domain.events.outcomes import EvaluationEnd, EvaluationStart, OutcomeDefined
from corral.domain.resources.common import Record
from corral.domain.resources.outcomes import OutcomeEvaluation
from corral.store import records
from corral.store.tx import Tx


class _Outcome(Record):
    kind: ClassVar[str] = "outcome"

    session_id: str
    evaluation: OutcomeEvaluation

    @property
    def parent_id(self) -> str:
        return self.session_id


def of(tx: Tx, session_id: str) -> list[OutcomeEvaluation]:
    return [record.evaluation for record in records.under(tx, _Outcome, [session_id])]


def unfinished(tx: Tx, session_id: str) -> list[OutcomeEvaluation]:
    return [evaluation for evaluation in of(tx, session_id) if not evaluation.completed_at]


def accept(tx: Tx, session_id: str, event: OutcomeDefined) -> None:
    now = clock.to_datetime(clock.now())
    evaluation = OutcomeEvaluation(outcome_id=event.outcome_id, description=event.description)
    record = _Outcome(id=event.outcome_id, session_id=session_id, evaluation=evaluation, created_at=now, updated_at=now)
    records.put(tx, record)


def follow(tx: Tx, session_id: str, event: Event) -> None:
    match event:
        case OutcomeDefined():
            abandon(tx, session_id, but=event.outcome_id)
            _change(tx, event.outcome_id, result="running")
        case EvaluationStart():
            _change(tx, event.outcome_id, result="evaluating")
        case EvaluationEnd(result="needs_revision"):
            _change(
                tx, event.outcome_id, result="running", iteration=event.iteration + 1, explanation=event.explanation
            )
        case EvaluationEnd():
            ending = {"result": event.result, "explanation": event.explanation, "completed_at": event.processed_at}
            _change(tx, event.outcome_id, **ending)


def abandon(tx: Tx, session_id: str, but: str | None = None) -> None:
    """Ends an outcome that its thread has left behind, as when it asked a question and got another outcome."""
    for left in unfinished(tx, session_id):
        if left.outcome_id != but and left.result != "pending":
            _change(tx, left.outcome_id, result="interrupted", completed_at=clock.to_datetime(clock.now()))


def remove(tx: Tx, session_id: str) -> None:
    for record in records.under(tx, _Outcome, [session_id]):
        records.remove(tx, record)


def _change(tx: Tx, outcome_id: str, **fields: object) -> None:
    record = records.get(tx, _Outcome, outcome_id)
    records.put(tx, record.model_copy(update={"evaluation": record.evaluation.model_copy(update=fields)}))
