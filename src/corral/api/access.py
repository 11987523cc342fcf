"""What is recorded of each request once it has its answer: a line in the log, and a message for whoever counts."""

import logging
from dataclasses import dataclass

import structlog
from starlette.types import Scope

from corral.store.hub import Hub

TOPIC = "requests"

_METHODS = ("GET", "POST", "DELETE")

logger = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Answered:
    """Its fields have few values, whatever clients send."""

    method: str
    route: str
    """As it is declared, with no ids in it."""
    status: int
    seconds: float
    """Until the answer began, which for a stream is long before it ends."""


def record(hub: Hub, scope: Scope, status: int, seconds: float) -> None:
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path", "other")
    hub.publish_here(TOPIC, Answered(method, route, status, seconds))
    routine = status < 400 and (method == "GET" or not route.startswith("/v1/"))
    level = logging.DEBUG if routine else logging.INFO
    logger.log(level, "request", method=method, route=route, status=status, ms=round(seconds * 1000, 1))
