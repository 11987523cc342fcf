"""Keeps other sites out: by the name that a request came to, and by the page that sent it."""

import ipaddress
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.requests import Request

from corral.domain.errors import Forbidden

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
"""On every response that does not set its own."""


class Guard:
    def __init__(self, origins: Sequence[str]) -> None:
        self._origins = origins

    def admit(self, request: Request) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Any other name may be one that its owner has pointed at this server, to make their page ours.
        direct = _is_own_address(_name(host), request)
        if not direct and not self._configured(host):
            raise Forbidden(
                f"The console does not answer to the name {host[:100]!r}. If a proxy in front of Corral has that "
                "name, add its address to `origins` under [console] in corral.toml."
            )
        if origin is not None and origin not in self._origins and not (direct and origin == f"http://{host}"):
            raise Forbidden(
                f"The console takes no requests from {origin[:100]!r}. If that is a proxy in front of Corral, add it "
                "to `origins` under [console] in corral.toml."
            )

    def is_encrypted(self, request: Request) -> bool:
        origins = [origin] if (origin := request.headers.get("origin")) else self._configured(request.headers["host"])
        return bool(origins) and all(origin.startswith("https:") for origin in origins)

    def _configured(self, host: str) -> list[str]:
        """Proxies often drop the port."""
        return [origin for origin in self._origins if urlsplit(origin).hostname == _name(host)]


def _name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_own_address(name: str, request: Request) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return address.is_loopback or address.is_unspecified or str(address) == request.scope["server"][0]
