"""Finds the hosts from which a registry's files really come, by starting to download some."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from corral.domain.errors import CorralError
from corral.egress import Credential
from corral.egress.grant import PORTS
from corral.features.packages.manager import Index, Manager
from corral.net import Network
from corral.net.addresses import canonical

_SECONDS = 5
_PAGE_BYTES = 256 << 10
_MOST_NAMES = 5
_MOST_HOSTS = 4
_PAGES = "application/vnd.npm.install-v1+json, text/html;q=0.9, */*;q=0.1"


@dataclass(slots=True)
class Findings:
    hosts: set[str] = field(default_factory=set)
    troubles: list[str] = field(default_factory=list)
    """Package managers tend to report these as a package that does not exist."""


async def find(
    network: Network, manager: Manager, index: Index, credentials: Sequence[Credential], names: Sequence[str] = ()
) -> Findings:
    import httpx2  # Too slow to import for every start of the server.

    findings = Findings()

    async def on_request(request: httpx2.Request) -> None:
        url = request.url
        findings.hosts.add(host := canonical(url.host))
        request.headers.pop("authorization", None)
        origin = url.scheme, host, url.port or PORTS.get(url.scheme)
        if fitting := [one for one in credentials if one.origin == origin and one.covers(url.path)]:
            request.headers["authorization"] = max(fitting, key=lambda one: len(one.url)).authorization

    async def peek(url: str, most: int = _PAGE_BYTES) -> tuple[str, bytes]:
        body = b""
        async with client.stream("GET", url) as response:
            if response.status_code == httpx2.codes.UNAUTHORIZED:
                findings.troubles.append(f"{response.url.host} answered 401 to the host's credentials, or their lack")
            if response.is_success and most:
                async for chunk in response.aiter_bytes():
                    if len(body := body + chunk) >= most:
                        break
        return str(response.url), body

    hooks = {"request": [on_request]}
    try:
        async with (
            asyncio.timeout(_SECONDS),
            network.client(follow_redirects=True, event_hooks=hooks, headers={"accept": _PAGES}) as client,
        ):
            files = await manager.files(index, names[:_MOST_NAMES], peek)
            for url in list({urlsplit(url).netloc: url for url in files}.values())[:_MOST_HOSTS]:
                await peek(url, 0)
    except CorralError as error:
        findings.troubles.append(error.message)
    except TimeoutError:
        findings.troubles.append(f"{index.host} did not answer in {_SECONDS} s")
    except httpx2.TransportError as error:
        findings.troubles.append(f"{index.host} could not be read: {error}")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError):
        findings.troubles.append(f"{index.host} gave a link or a reply that could not be followed")
    return findings


async def is_private(network: Network, index: Index) -> bool:
    """Whether it is on a private address that the operator allows."""
    with suppress(CorralError):
        return bool(network.settings.allow_private) and (await network.route(index.host)).is_private
    return False


async def denial(network: Network, index: Index) -> str | None:
    try:
        await network.route(index.host)
    except CorralError as error:
        return error.message
    return None
