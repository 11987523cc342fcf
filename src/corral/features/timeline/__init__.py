"""A session as people read it: in numbered steps, as a history of its context, and among its forks."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.timeline.growth import Growths
from corral.features.timeline.outline import Outlines
from corral.features.timeline.routes import routes_of


def feature(core: Core) -> Feature:
    outlines = Outlines(core.store)
    return Feature(routes=[routes_of(outlines, Growths(core.store))])
