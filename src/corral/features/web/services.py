"""The search services, each behind one method."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Protocol, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from corral.domain.errors import CorralError
from corral.domain.resources.tools import UserLocation
from corral.features.web.download import USER_AGENT, body_of, patiently
from corral.features.web.settings import BraveSettings, SearxngSettings
from corral.net import Network
from corral.net.settings import Egress

M = TypeVar("M", bound=BaseModel)

LONGEST_QUERY, MOST_WORDS = 400, 50
"""Brave's limits."""

_EVERYWHERE = [ip_network("0.0.0.0/0"), ip_network("::/0")]
_SEARXNG_COMMAND = re.compile(r"(?<!\S)[!:<]\S*")


@dataclass(frozen=True, slots=True)
class Hit:
    url: str
    title: str
    snippet: str
    date: str | None


class Service(Protocol):
    async def search(self, query: str, location: UserLocation | None) -> Sequence[Hit]: ...


def connect(settings: SearxngSettings | BraveSettings, egress: Egress, environ: Mapping[str, str]) -> Service:
    # The operator chose this URL, and no redirect is followed. So it may be private without its range being opened.
    network = Network(egress.model_copy(update={"allow_private": _EVERYWHERE}), environ)
    base_url = str(settings.url).rstrip("/")
    if isinstance(settings, BraveSettings):
        return Brave(network, f"{base_url}/res/v1/web/search", environ[settings.api_key_env].strip())
    return Searxng(network, base_url.removesuffix("/search") + "/search")


class _SearxngResult(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    publishedDate: str | None = None


class _SearxngAnswer(BaseModel):
    results: list[_SearxngResult]
    unresponsive_engines: list[list[str]] = []


@dataclass(frozen=True, slots=True)
class Searxng:
    network: Network
    url: str = field(repr=False)

    async def search(self, query: str, location: UserLocation | None) -> Sequence[Hit]:
        """It has no parameter for a place. Unquoted, a word such as `!!g` or `:de` would be a command to it."""
        literal = _SEARXNG_COMMAND.sub(r'"\g<0>"', query)
        status, body = await _get(self.network, self.url, {"q": literal, "format": "json"}, {})
        if status == 403:
            raise CorralError("SearXNG answered with status 403. Its operator has to add `json` to search.formats.")
        answer = _parsed(_SearxngAnswer, status, body)
        if answer.unresponsive_engines and not answer.results:
            failures = "; ".join(": ".join(engine) for engine in answer.unresponsive_engines)
            raise CorralError(f"There are no results, but some of SearXNG's engines failed ({failures[:300]}).")
        return [Hit(r.url, r.title or "", r.content or "", r.publishedDate) for r in answer.results if r.url]


class _BraveResult(BaseModel):
    url: str
    title: str = ""
    description: str | None = None
    page_age: str | None = None


class _BraveResults(BaseModel):
    results: list[_BraveResult] = []


class _BraveAnswer(BaseModel):
    web: _BraveResults | None = None


@dataclass(frozen=True, slots=True)
class Brave:
    network: Network
    url: str
    key: str = field(repr=False)

    async def search(self, query: str, location: UserLocation | None) -> Sequence[Hit]:
        at = location or UserLocation(type="approximate")
        place = {"city": at.city, "state-name": at.region, "country": at.country, "timezone": at.timezone}
        headers = {f"x-loc-{name}": quote(value.strip(), safe=" /+") for name, value in place.items() if value}
        headers["x-subscription-token"] = self.key
        params = {"q": query, "count": "20", "result_filter": "web", "text_decorations": "false"}
        local = params | ({"country": at.country} if at.country else {})
        status, body = await _get(self.network, self.url, local, headers)
        if status == 422 and at.country:  # It has an index for only some countries.
            status, body = await _get(self.network, self.url, params, headers)
        found = _parsed(_BraveAnswer, status, body).web or _BraveResults()
        return [
            Hit(r.url, html.unescape(r.title), html.unescape(r.description or ""), r.page_age) for r in found.results
        ]


async def _get(network: Network, url: str, params: dict[str, str], headers: dict[str, str]) -> tuple[int, bytes]:
    headers = {"accept": "application/json", "user-agent": USER_AGENT} | headers
    async with (
        patiently("the search service"),
        network.client(timeout=None) as client,
        client.stream("GET", url, params=params, headers=headers) as response,
    ):
        return response.status_code, await body_of(response)


def _parsed(kind: type[M], status: int, body: bytes) -> M:
    """An error's body is not passed on: it could quote the key."""
    if status == 429:
        raise CorralError("The search service has had too many requests. Try again later.")
    if status != 200:
        raise CorralError(f"The search service answered with status {status}. The operator should check [web_search].")
    try:
        return kind.model_validate_json(body)
    except ValidationError:
        raise CorralError("The search service's answer is not in its API's format. Check web_search.url.") from None
