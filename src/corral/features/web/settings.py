"""The `[web_search]` table of corral.toml."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, HttpUrl

from corral.domain.profile import Rate
from corral.domain.wire import Wire


class SearxngSettings(Wire):
    service: Literal["searxng"]
    url: HttpUrl
    price: Rate = 0
    """USD for each search."""


class BraveSettings(Wire):
    service: Literal["brave"]
    api_key_env: str
    url: HttpUrl = HttpUrl("https://api.search.brave.com")
    price: Rate = 0


class WebSettings(Wire):
    web_search: Annotated[SearxngSettings | BraveSettings, Field(discriminator="service")] | None = None

    def search_obstacle(self, environ: Mapping[str, str]) -> str | None:
        """Why models are not offered `web_search`, if they are not."""
        if self.web_search is None:
            return "no service is configured"
        if isinstance(self.web_search, BraveSettings):
            key = environ.get(self.web_search.api_key_env, "").strip()
            if not (key and key.isascii() and key.isprintable()):
                return f"{self.web_search.api_key_env} holds no key"
        return None
