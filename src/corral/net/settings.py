"""The `[egress]` table of corral.toml."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, FilePath, IPvAnyAddress, IPvAnyNetwork

from corral.domain.resources.hosts import HostPattern
from corral.domain.wire import Wire
from corral.net import trust


def _holds_certificates(path: Path) -> Path:
    if not trust.certificates_in(path):
        raise ValueError(f"{path} holds no certificate in PEM form")
    return path


def _proxy_url(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("must hold no password: name a variable with user:password in proxy_credentials_env")
    if parts.scheme != "http" or not parts.hostname or parts.port == 0 or parts.path.strip("/"):
        raise ValueError("must be a URL such as http://proxy.example.com:3128")
    return url


class Egress(Wire):
    allow_private: list[IPvAnyNetwork] = Field(default_factory=list)
    trusted_ca: list[Annotated[FilePath, AfterValidator(_holds_certificates)]] = Field(default_factory=list)
    hosts: dict[HostPattern, IPvAnyAddress] = Field(default_factory=dict)
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = None
    """A company's proxy, through which public hosts are reached."""
    proxy_credentials_env: str | None = None
    no_proxy: list[HostPattern] = Field(default_factory=list)
    inspect_all: bool = False
    """Reads every HTTPS request of a sandbox, and not only those for hosts that get a secret."""
    max_connections: Annotated[int, Field(ge=1, le=400)] = 128
    """For each sandbox."""


class EgressSettings(Wire):
    egress: Egress = Field(default_factory=Egress)
