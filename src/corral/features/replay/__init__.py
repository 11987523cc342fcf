"""A session's own log under other policies and model profiles."""

from corral.features import Feature
from corral.features.replay.routes import replay_routes


def feature() -> Feature:
    return Feature(routes=[replay_routes()])
