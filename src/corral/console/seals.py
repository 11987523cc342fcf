"""What a browser carries for us, in cookies and links. It is sealed, so the server keeps nothing."""

import base64
import time
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from corral.console import ROOT
from corral.console.guard import Guard
from corral.domain import json
from corral.domain.errors import Misconfigured
from corral.domain.json import JsonObject
from corral.vault import Sealer


@dataclass(frozen=True, slots=True)
class Purpose:
    name: str
    seconds: int


SIGN_IN = Purpose("corral_sign_in", 14 * 86_400)
NOTICE = Purpose("corral_notice", 60)
TICKET = Purpose("corral_ticket", 120)


class Seals:
    def __init__(self, sealer: Sealer, guard: Guard) -> None:
        self._sealer, self._guard = sealer, guard
        self._spent: dict[str, float] = {}

    def seal(self, purpose: Purpose, fields: JsonObject) -> str:
        sealed = self._sealer.seal(json.dumps([time.time() + purpose.seconds, fields]), purpose.name)
        return base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def open(self, purpose: Purpose, text: str) -> JsonObject | None:
        try:
            until, fields = json.loads(self._sealer.open(base64.urlsafe_b64decode(text + "=="), purpose.name))
        except (ValueError, Misconfigured):
            return None
        return dict(fields) if time.time() < until else None

    def spend(self, purpose: Purpose, serial: str) -> bool:
        """False if it has been spent already."""
        now = time.time()
        self._spent = {each: until for each, until in self._spent.items() if until > now}
        fresh = serial not in self._spent
        self._spent[serial] = now + purpose.seconds
        return fresh

    def cookie(self, request: Request, purpose: Purpose) -> JsonObject | None:
        return self.open(purpose, request.cookies.get(_cookie_name(request, purpose), ""))

    def set_cookie(self, request: Request, response: Response, purpose: Purpose, fields: JsonObject | None) -> None:
        """None removes it."""
        response.set_cookie(
            _cookie_name(request, purpose),
            self.seal(purpose, fields) if fields else "",
            max_age=purpose.seconds if fields else 0,
            path=ROOT,
            secure=self._guard.is_encrypted(request),
            httponly=True,
            samesite="lax",
        )


def _cookie_name(request: Request, purpose: Purpose) -> str:
    """Browsers share cookies between the ports of a host, and two servers must not sign each other out."""
    _, _, port = request.headers.get("host", "").rpartition(":")
    return f"{purpose.name}_{port}" if port.isascii() and port.isdecimal() else purpose.name
