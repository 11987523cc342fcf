"""Outcomes: when the agent stops, a grader with a fresh context checks the work against a rubric."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.outcomes.grader import Grader
from corral.features.outcomes.review import Review


def feature(core: Core) -> Feature:
    review, grader = Review(core, core.models.roles.grader), Grader(core.store, core.pictures)
    return Feature(toolsets=[grader], gates=[review, grader], jobs=[review.heartbeat])
