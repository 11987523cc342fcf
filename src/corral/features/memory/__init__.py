"""Memory stores: their routes, and the folders through which sessions share them."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.memory.mounts import MemoryMounts
from corral.features.memory.routes import routes


def feature(core: Core) -> Feature:
    mounts = MemoryMounts(core.store, core.hands)
    return Feature(routes=[routes], toolsets=[mounts], mounts=[mounts], gates=[mounts], close=mounts.close)
