"""Puts the routes together into one application."""

import time
from collections.abc import Iterable

from fastapi import APIRouter, FastAPI
from starlette.types import Message, Receive, Scope, Send
from structlog.contextvars import bind_contextvars, clear_contextvars

import corral
from corral.api import access, lazy, openapi
from corral.api.core import Core
from corral.api.errors import handle_errors
from corral.api.routes import (
    agents,
    branches,
    context,
    environments,
    events,
    files,
    keys,
    resources,
    search,
    server,
    sessions,
    threads,
    vaults,
)
from corral.api.routing import Detour
from corral.domain.ids import new_id

_CORE_MODULES = (
    sessions,
    events,
    search,
    context,
    branches,
    threads,
    agents,
    environments,
    files,
    resources,
    vaults,
    keys,
    server,
)
_CORE_ROUTES = (server.open_routes, *(module.routes for module in _CORE_MODULES))


class Api:
    """Gives each request an id, and knows how long it has been since the last one."""

    def __init__(self, core: Core, features: Iterable[APIRouter] = (), detour: Detour | None = None) -> None:
        # This also leaves out FastAPI's pages for browsing the schema, which load their scripts from other hosts.
        app = FastAPI(title="Corral", version=corral.__version__, openapi_url=None, redirect_slashes=False)
        app.add_route("/openapi.json", openapi.Document(app).serve, include_in_schema=False)
        app.state.core, app.state.detour, app.state.draining = core, detour, False
        handle_errors(app)
        for routes in (*_CORE_ROUTES, *features):
            app.router.routes += routes.routes  # `include_router` would build them all, and a copy of each.
        self._app, self._hub = app, core.store.hub
        self._open_requests = 0
        self._last_request = time.monotonic()

    async def warm(self) -> None:
        """Builds the routes that a first message takes. Each other one is built by its first request."""
        for module in (events, sessions, agents, environments):
            await lazy.build_all(module.routes.routes)

    @property
    def quiet_seconds(self) -> float:
        return 0 if self._open_requests else time.monotonic() - self._last_request

    def start_draining(self) -> None:
        self._app.state.draining = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["state"] = {"request_id": new_id("req")}
        began = time.monotonic()
        clear_contextvars()
        bind_contextvars(**state)

        async def send_with_ids(message: Message) -> None:
            if message["type"] == "http.response.start":
                ids = {b"request-id": state["request_id"], b"anthropic-workspace-id": state.get("workspace_id")}
                message["headers"] = [*message["headers"], *((name, v.encode()) for name, v in ids.items() if v)]
                access.record(self._hub, scope, message["status"], time.monotonic() - began)
            await send(message)

        self._open_requests += 1
        try:
            await self._app(scope, receive, send_with_ids)
        finally:
            self._open_requests -= 1
            self._last_request = time.monotonic()
