"""One request from a browser, and the ways to answer it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from corral.console import ROOT
from corral.console.client import Client
from corral.console.rendering import templates
from corral.console.seals import NOTICE, Seals
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

LONGEST_NOTICE = 600


@dataclass(slots=True)
class Visit:
    request: Request
    seals: Seals
    api: Client
    csrf: str = ""
    """Empty until the visitor has signed in."""
    me: JsonObject = field(default_factory=dict)
    """The key that they have signed in with."""
    form: FormData = field(default_factory=FormData)

    @property
    def by_script(self) -> bool:
        """Our scripts post forms themselves, so that a refusal loses nothing that was typed."""
        return "x-corral-script" in self.request.headers

    @property
    def may_write(self) -> bool:
        return self.me.get("role") != "read_only"

    @property
    def is_admin(self) -> bool:
        return self.me.get("role") == "admin"

    @property
    def section(self) -> str:
        return str(self.request.scope["path"]).removeprefix(f"{ROOT}/").partition("/")[0]

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if not (text := self.query(name)):
            return None
        if not (text.isascii() and text.isdecimal() and len(text) < 10):
            raise Invalid(f"{name}: {text[:40]!r} is not a step number.")
        return int(text)

    def text(self, name: str) -> str:
        """A form's field. Browsers send every line break as CRLF."""
        return "\n".join(self.texts(name))

    def texts(self, name: str) -> list[str]:
        return [value.replace("\r\n", "\n") for value in self.form.getlist(name) if isinstance(value, str)]

    def values(self) -> dict[str, str]:
        return {name: self.text(name) for name in self.form}

    def url(self, page: str | None = None, /, **changes: Any) -> str:
        """This page with some of its query changed, or another with only that."""
        query = changes if page else dict(self.request.query_params) | changes
        encoded = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return (ROOT + page if page else quote(self.request.scope["path"])) + (f"?{encoded}" if encoded else "")

    async def part(self, template: str, status: int = 200, **values: Any) -> Response:
        """Rendered off the event loop, where a long page would hold up every stream."""
        html = await asyncio.to_thread(lambda: templates.get_template(template).render(values, visit=self))
        return HTMLResponse(html, status)

    async def page(self, template: str, status: int = 200, **values: Any) -> Response:
        notice = None if self.by_script else self.seals.cookie(self.request, NOTICE)
        response = await self.part(template, status, notice=notice, **values)
        if notice:
            self.seals.set_cookie(self.request, response, NOTICE, None)
        return response

    def go(self, location: str | None = None, notice: str = "", *, secret: str = "") -> Response:
        """Ends a form. The next page shows the notice and the secret, once. With no location, the page stays."""
        if self.by_script:
            response: Response = JSONResponse({"location": location})
        else:
            response = RedirectResponse(location or within_the_console(self.text("back")), 303)
        if notice:
            self.seals.set_cookie(self.request, response, NOTICE, {"text": notice[:LONGEST_NOTICE], "secret": secret})
        return response

    def back(self, notice: str) -> Response:
        """Ends a form by showing its own page afresh."""
        return self.go(within_the_console(self.text("back")), notice)


Handler = Callable[..., Awaitable[ASGIApp]]


class Pages(list[Route]):
    """A module's routes. A handler gets the `Visit`, and then the path's parameters by name."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = ROOT + prefix

    def get(self, path: str = "") -> Callable[[Handler], Handler]:
        return self._adding("GET", path)

    def post(self, path: str = "") -> Callable[[Handler], Handler]:
        return self._adding("POST", path)

    def _adding(self, method: str, path: str) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Route(self._prefix + path, handler, methods=[method]))
            return handler

        return add


def within_the_console(location: str) -> str:
    """Where a link or a form asks to go next, unless that is some other site."""
    return location if location.startswith(f"{ROOT}/") and location.isprintable() else f"{ROOT}/sessions"
