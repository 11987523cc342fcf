"""What one sandbox may do on the network. Hosts are asked about in their canonical spelling."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from corral.net.addresses import canonical, matches

PORTS = {"http": 80, "https": 443}

# What some server would read as a step out of the folder, once decoded: `..`, `..;x`, a backslash or more escapes.
_CLIMBS = re.compile(r"/\.\.|\\|%[0-9a-fA-F]{2}|[\x00-\x1f]")


@dataclass(frozen=True, slots=True)
class Secret:
    """The sandbox has `placeholder` in the variable `name`. Inside TLS to a bound host, it becomes `value`."""

    name: str
    placeholder: str
    """Letters, digits, `-` and `_`, which no encoding changes. It must stay the same for as long as the session."""
    value: str = field(repr=False)
    hosts: frozenset[str] | None
    """Patterns of the bound hosts, or None for any host. The grant must allow a host too."""
    in_headers: bool = True
    in_body: bool = True
    credential_id: str = ""
    vault_id: str = ""

    def is_bound_to(self, host: str) -> bool:
        return self.hosts is None or matches(host, self.hosts)


@dataclass(frozen=True, slots=True)
class Credential:
    """An Authorization header that the proxy adds to requests for `url` and the paths below it.

    Scheme, host and port must all match, and the grant must allow the host. `/org/repo` does not cover `/org/repo.git`.
    """

    url: str
    authorization: str = field(repr=False)
    values: tuple[str, ...] = field(repr=False)
    """What must not come back in a reply."""
    read_only: bool = False
    """It is added only to GET and HEAD requests."""

    @classmethod
    def basic(cls, url: str, user: str, password: str) -> Self:
        pair = base64.b64encode(f"{user}:{password}".encode()).decode()
        return cls(url, f"Basic {pair}", (password or user, pair))

    @classmethod
    def bearer(cls, url: str, token: str) -> Self:
        return cls(url, f"Bearer {token}", (token,))

    @property
    def origin(self) -> tuple[str, str, int]:
        url = urlsplit(self.url)
        return url.scheme, canonical(url.hostname or ""), url.port or PORTS[url.scheme]

    def covers(self, path: str) -> bool:
        folder = urlsplit(self.url).path.rstrip("/") + "/"
        return f"{path}/".startswith(folder) and not _CLIMBS.search(unquote(path))


@dataclass(frozen=True, slots=True)
class Grant:
    """The empty grant allows nothing."""

    unrestricted: bool = False
    """Any host on the public internet."""
    hosts: frozenset[str] = frozenset()
    """Patterns of the hosts allowed by name, on any port. Only these may be on the operator's private ranges."""
    secrets: tuple[Secret, ...] = ()
    credentials: tuple[Credential, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """Further environment variables for the sandbox, such as a registry's URL. They are no secret from it."""

    @classmethod
    def merged(cls, grants: Iterable["Grant"]) -> Self:
        """Allows what any of them allows. Where two give the same variable, the earlier wins."""
        grants = list(grants)
        secrets: dict[str, Secret] = {}
        for secret in (secret for grant in grants for secret in grant.secrets):
            secrets.setdefault(secret.name, secret)
        return cls(
            any(grant.unrestricted for grant in grants),
            frozenset(host for grant in grants for host in grant.hosts),
            tuple(secrets.values()),
            tuple(credential for grant in grants for credential in grant.credentials),
            {name: value for grant in reversed(grants) for name, value in grant.variables.items()},
        )

    def lists(self, host: str) -> bool:
        return matches(host, self.hosts)

    def allows(self, host: str) -> bool:
        return self.unrestricted or self.lists(host)

    def environment(self) -> dict[str, str]:
        return {**self.variables, **{secret.name: secret.placeholder for secret in self.secrets}}

    def values(self) -> frozenset[str]:
        """All that the sandbox must never see."""
        added = (value for credential in self.credentials for value in credential.values)
        return frozenset([*(secret.value for secret in self.secrets), *added])
