"""Work orders: the runtime prepares the session, holds it to the order's rules, and checks the work."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.orders.gate import OrderGate
from corral.features.orders.halting import Deadlines
from corral.features.orders.preparation import Inputs, Preparation
from corral.features.orders.routes import routes


def feature(core: Core) -> Feature:
    deadlines = Deadlines(core.store)
    return Feature(
        routes=[routes],
        toolsets=[Preparation(core, deadlines)],
        mounts=[Inputs(core.store)],
        gates=[OrderGate(core)],
        jobs=[deadlines.job],
    )
