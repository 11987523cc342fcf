"""What a client wants of a session, and how the work on it stands."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from corral.domain.resources.common import Id
from corral.domain.wire import Wire

LONGEST_RUBRIC = 262_144
DEFAULT_ITERATIONS = 3

Grade = Literal["satisfied", "needs_revision", "max_iterations_reached", "failed", "interrupted"]


class TextRubric(Wire):
    type: Literal["text"] = "text"
    content: Annotated[str, StringConstraints(max_length=LONGEST_RUBRIC, pattern=r"\S")]


class FileRubric(Wire):
    type: Literal["file"]
    file_id: Id


Rubric = Annotated[TextRubric | FileRubric, Field(discriminator="type")]


class OutcomeEvaluation(Wire):
    type: Literal["outcome_evaluation"] = "outcome_evaluation"
    outcome_id: str
    description: str
    result: Literal["pending", "running", "evaluating"] | Grade = "pending"
    iteration: int = 0
    explanation: str | None = None
    completed_at: datetime | None = None
