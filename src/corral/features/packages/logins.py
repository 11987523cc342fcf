"""Takes credentials out of the host's settings, for the proxy to add."""

import netrc
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from corral.egress import Credential
from corral.egress.grant import PORTS


def is_remote(url: str) -> bool:
    return urlsplit(url).scheme in PORTS


def bare(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def in_url(url: str) -> Iterator[Credential]:
    if (parts := urlsplit(url)).username:
        yield Credential.basic(bare(url), unquote(parts.username), unquote(parts.password or ""))


def in_netrc(path: Path, url: str) -> Iterator[Credential]:
    """A machine may have a scheme, a port and a path, as in apt's files. `default` is for no host in particular."""
    try:
        machines = netrc.netrc(path).hosts
    except (OSError, ValueError, netrc.NetrcParseError):
        return
    parts = urlsplit(bare(url))
    for machine, (user, _, password) in machines.items():
        wanted = urlsplit(machine if "://" in machine else f"{parts.scheme}://{machine}")
        same_site = wanted.scheme == parts.scheme and wanted.netloc.lower() in (parts.netloc.lower(), parts.hostname)
        if same_site and parts.path.startswith(wanted.path) and (user or password):
            yield Credential.basic(bare(url), user, password or "")
