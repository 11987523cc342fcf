"""The web pages, at /console. They are a client of the API, which they call in process with the signed-in key."""

import asyncio
from importlib import import_module

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from corral.api.core import Core
from corral.console.settings import ConsoleSettings
from corral.features import Feature

ROOT = "/console"


class _OnFirstUse:
    """A server that no browser visits never loads Jinja, Markdown or the pages."""

    def __init__(self, core: Core, settings: ConsoleSettings) -> None:
        self._core, self._settings = core, settings
        self._site: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._site is None:
            site = await asyncio.to_thread(import_module, "corral.console.site")
            self._site = self._site or site.Site(self._core.sealer, self._settings.console.origins)
        await self._site(scope, receive, send)


async def _to_the_console(request: Request) -> Response:
    return RedirectResponse(ROOT)


def feature(core: Core, settings: ConsoleSettings) -> Feature:
    routes, site = APIRouter(), _OnFirstUse(core, settings)
    routes.add_route("/", _to_the_console, include_in_schema=False)
    for path in (ROOT, ROOT + "/{rest:path}"):
        routes.add_route(path, site, ["GET", "POST"], include_in_schema=False)  # type: ignore[arg-type]
    return Feature(routes=[routes])
