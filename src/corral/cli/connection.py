"""Which server a command talks to: the one that the environment names, or else the background one."""

import os

import httpx2

from corral.cli import places
from corral.cli.background import Background
from corral.cli.client import Address, Client
from corral.cli.failure import Usage


def connect(*, starts_work: bool = False) -> Client:
    if address := remote():
        return Client(address)
    background = Background(places.data_folder())
    return Client(background.ensure(up_to_date=starts_work), recover=background.recover)


def remote() -> Address | None:
    url, key = (os.environ.get(name, "").strip() for name in ("CORRAL_URL", "CORRAL_API_KEY"))
    if not url:
        return None
    if not _is_http(url):
        raise Usage("CORRAL_URL must be an http or https address, such as http://127.0.0.1:8420.")
    if not key:
        raise Usage("CORRAL_URL is set but CORRAL_API_KEY is not. `corral keys create`, on the server, makes a key.")
    if not (key.isascii() and key.isprintable()):
        raise Usage("CORRAL_API_KEY has characters that no key has.")
    return Address(url.rstrip("/"), key)


def _is_http(url: str) -> bool:
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        return False
    return parsed.scheme in ("http", "https") and bool(parsed.host) and (parsed.port or 0) < 2**16
