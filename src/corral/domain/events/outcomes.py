"""An outcome, and each round of its grading."""

from typing import Literal

from pydantic import Field

from corral.domain.events.base import Event
from corral.domain.events.model import ModelUsage
from corral.domain.ids import new_id
from corral.domain.resources.outcomes import DEFAULT_ITERATIONS, Grade, TextRubric


class OutcomeDefined(Event):
    type: Literal["user.define_outcome"] = "user.define_outcome"
    outcome_id: str = Field(default_factory=lambda: new_id("outc"))
    description: str
    rubric: TextRubric
    max_iterations: int = DEFAULT_ITERATIONS


class Evaluation(Event):
    outcome_id: str
    iteration: int


class EvaluationStart(Evaluation):
    type: Literal["span.outcome_evaluation_start"] = "span.outcome_evaluation_start"


class EvaluationOngoing(Evaluation):
    type: Literal["span.outcome_evaluation_ongoing"] = "span.outcome_evaluation_ongoing"


class EvaluationEnd(Evaluation):
    type: Literal["span.outcome_evaluation_end"] = "span.outcome_evaluation_end"
    outcome_evaluation_start_id: str
    """Empty if the outcome ended while it was not being graded."""
    result: Grade
    explanation: str
    usage: ModelUsage = ModelUsage()
