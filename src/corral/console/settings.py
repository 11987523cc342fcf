"""The `[console]` table of corral.toml."""

from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl

from corral.domain.wire import Wire


def _origin(text: str) -> str:
    """As a browser writes it: in lower case and ASCII, with no default port."""
    try:
        url = HttpUrl(text)
    except ValueError:
        url = None
    if url is None or url.path != "/" or url.query or url.fragment or url.username or "*" in text:
        raise ValueError("must be a scheme and a host with no path, such as https://corral.example.com")
    return str(url).removesuffix("/")


class ConsoleTable(Wire):
    origins: list[Annotated[str, AfterValidator(_origin)]] = Field(default_factory=list)
    """Where browsers reach the server, if not at its own address: the names behind a reverse proxy."""


class ConsoleSettings(Wire):
    console: ConsoleTable = ConsoleTable()
