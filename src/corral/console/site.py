"""What happens before any page runs: the host, the origin, the sign-in and the form's token are checked."""

import asyncio
import secrets
from collections.abc import Sequence
from urllib.parse import urlencode

from starlette.datastructures import FormData, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corral.api.routing import LARGEST_BODY
from corral.console import ROOT, assets, pages, rendering
from corral.console.client import Client, Refused
from corral.console.guard import HEADERS, Guard
from corral.console.pages import sign_in
from corral.console.seals import SIGN_IN, Seals
from corral.console.visit import Visit
from corral.domain.errors import CorralError, Forbidden, Invalid, NotFound, TooLarge, Unauthenticated
from corral.vault import Sealer

LARGEST_SIGN_IN = 8192


class Site:
    def __init__(self, sealer: Sealer, origins: Sequence[str]) -> None:
        self._guard = Guard(origins)
        self._seals = Seals(sealer, self._guard)
        self._compiling = asyncio.create_task(asyncio.to_thread(rendering.compile_the_timeline))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        visit = Visit(Request(scope, receive), self._seals, Client(scope, ""))
        try:
            response = await self._answer(visit)
        except CorralError as error:
            response = await _explained(visit, error)
        finally:
            await visit.form.close()
        await response(scope, receive, send_guarded)

    async def _answer(self, visit: Visit) -> ASGIApp:
        request = visit.request
        if asset := assets.at(request.scope["path"]):  # Even the page that refuses a host needs its style.
            return asset
        self._guard.admit(request)
        if found := _route(sign_in.open_pages, request):
            visit.form = await _form(request, LARGEST_SIGN_IN)
        else:
            await self._identify(visit)
            if not (found := _route(pages.ALL, request)):
                raise NotFound("There is no such page.")
            visit.form = await _form(request, LARGEST_BODY)
            has_token = secrets.compare_digest(visit.text("csrf").encode(), visit.csrf.encode())
            if request.method == "POST" and not has_token:
                raise Forbidden("This form is from an earlier sign-in, or from another site. Reload the page.")
        route, parameters = found
        request.scope["route"] = route  # The log and the metrics name a request by this.
        response: ASGIApp = await route.endpoint(visit, **parameters)
        return response

    async def _identify(self, visit: Visit) -> None:
        """The key is tried on every request, so one that is revoked or has expired signs its browsers out."""
        if not (signed_in := self._seals.cookie(visit.request, SIGN_IN)):
            raise Unauthenticated("You are signed out. Sign in again in another tab, and then reload this one.")
        visit.api = Client(visit.request.scope, signed_in["key"])
        visit.me = await sign_in.identity(visit.api)
        visit.csrf = signed_in["csrf"]


def _route(routes: Sequence[Route], request: Request) -> tuple[Route, dict[str, str]] | None:
    scope = {**request.scope, "path": request.scope["path"].removesuffix("/"), "path_params": {}}
    for route in routes:
        match, matched = route.matches(scope)
        if match == Match.FULL:
            return route, matched["path_params"]
    return None


async def _form(request: Request, limit: int) -> FormData:
    if request.method != "POST":
        return FormData()
    if "transfer-encoding" in request.headers:
        raise Invalid("A form has to come with its Content-Length.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(f"The form is larger than the limit of {limit // 1024:,} KiB.")
    try:
        return await request.form(max_part_size=limit)
    except HTTPException as error:
        raise Invalid(f"The form cannot be read: {error.detail}") from None


async def _explained(visit: Visit, error: CorralError) -> Response:
    request, status = visit.request, error.http_status if isinstance(error, Refused) else error.status
    if visit.by_script:
        return JSONResponse({"message": error.message}, status)
    if status == Unauthenticated.status and request.method == "GET":
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        here = f"{path}?{query}" if query else path
        return RedirectResponse(f"{ROOT}/sign-in?{urlencode({'next': here})}", 303)
    return await visit.page("error.html", status, code=status, message=error.message)
