"""A session's own log under other policies and model profiles."""

from corral.features import Feature
from corral.features.replay.routes import replay_routes


def replay_feature() -> Feature:
    return Feature(routes=[replay_routes()])
