"""Memory stores: their routes, and the folders through which sessions share them."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.memory.routes import routes


def feature(core: Core) -> Feature:
    return Feature(routes=[routes])
