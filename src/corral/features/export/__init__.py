"""A whole session as JSON Lines."""

from corral.features import Feature
from corral.features.export.routes import routes


def feature() -> Feature:
    return Feature(routes=[routes])
