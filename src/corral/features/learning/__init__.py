"""Turns what sessions did and settled into things that last: suggested skills, drafts of them, and documents."""

from corral.features import Feature
from corral.features.learning.routes import routes


def feature() -> Feature:
    return Feature(routes=[routes])
