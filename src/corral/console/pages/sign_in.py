"""Signing in with a key, or with the one-time link that `corral console` opens."""

import secrets

from starlette.responses import JSONResponse, Response

from corral.console import ROOT
from corral.console.client import Client, Refused
from corral.console.seals import SIGN_IN, TICKET
from corral.console.visit import Pages, Visit, within_the_console
from corral.domain.errors import Unauthenticated
from corral.domain.json import JsonObject

open_pages, pages = Pages(), Pages()


async def identity(api: Client) -> JsonObject:
    if not (api.key.isascii() and api.key.isprintable()):
        raise Unauthenticated("That is not an API key: it has characters that no key has.")
    return await api.get("/v1/keys/self")


@open_pages.post("/tickets")
async def issue_ticket(visit: Visit) -> Response:
    """For programs, which send their key as they do to the API. A key in a link would stay in the browser's history."""
    key = visit.request.headers.get("authorization", "").partition(" ")[2].strip()
    try:
        await identity(Client(visit.request.scope, key))
    except (Refused, Unauthenticated) as error:
        return JSONResponse({"error": {"message": error.message}}, Unauthenticated.status)
    return JSONResponse({"ticket": visit.seals.seal(TICKET, {"key": key, "serial": secrets.token_hex(16)})})


@open_pages.get("/sign-in")
async def ask(visit: Visit) -> Response:
    ticket, following = visit.query("ticket"), visit.query("next")
    # Another site must not sign the visitor in to a workspace of its own choosing.
    if ticket and visit.request.headers.get("sec-fetch-site", "none") == "none":
        return await _sign_in(visit, "", ticket, following)
    return await visit.page("sign_in.html", ticket=ticket, following=following)


@open_pages.post("/sign-in")
async def answer(visit: Visit) -> Response:
    return await _sign_in(visit, visit.text("key").strip(), visit.text("ticket"), visit.text("next"))


@pages.post("/sign-out")
async def sign_out(visit: Visit) -> Response:
    response = visit.go(f"{ROOT}/sign-in")
    visit.seals.set_cookie(visit.request, response, SIGN_IN, None)
    return response


async def _sign_in(visit: Visit, key: str, ticket: str, following: str) -> Response:
    try:
        key = _redeemed(visit, ticket) if ticket else key
        await identity(Client(visit.request.scope, key))
    except (Refused, Unauthenticated) as error:
        return await visit.page("sign_in.html", Unauthenticated.status, problem=error.message, following=following)
    response = visit.go(within_the_console(following))
    visit.seals.set_cookie(visit.request, response, SIGN_IN, {"key": key, "csrf": secrets.token_urlsafe(24)})
    return response


def _redeemed(visit: Visit, ticket: str) -> str:
    fields = visit.seals.open(TICKET, ticket)
    if not (fields and visit.seals.spend(TICKET, fields["serial"])):
        raise Unauthenticated("That link has been used, or is over two minutes old. `corral console` makes a new one.")
    return str(fields["key"])
