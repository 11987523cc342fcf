"""Telemetry: metrics, traces and log lines, all derived from what has been committed to sessions' logs."""

import os
from contextlib import AsyncExitStack

from corral.api import access
from corral.api.core import Core
from corral.features import Feature
from corral.features.telemetry import commits, otel, turns
from corral.features.telemetry.metrics import Metrics
from corral.features.telemetry.routes import routes_of
from corral.features.telemetry.settings import TelemetrySettings


def feature(core: Core, settings: TelemetrySettings) -> Feature:
    hub, metrics, stack = core.store.hub, Metrics(core.hands.berths), AsyncExitStack()
    stack.enter_context(hub.listen(access.TOPIC, metrics.count_request))
    stack.enter_context(hub.listen(commits.TOPIC, metrics.count_commit))
    stack.enter_context(hub.listen(commits.TOPIC, turns.log_stops))
    if otel.is_wanted(os.environ):
        from corral.features.telemetry.tracer import Tracer  # It imports the SDK.

        tracer = Tracer(core.store, core.models, content=otel.wants_content(os.environ))
        stack.push_async_callback(tracer.close)
        stack.enter_context(hub.listen(commits.TOPIC, tracer.hear))
    return Feature(routes=[routes_of(metrics, settings)], observers=[commits.pass_on], close=stack.aclose)
