"""Where a request is going, as the sandbox wrote it."""

import re
from typing import NamedTuple, Self

from corral.domain.errors import Invalid
from corral.egress.grant import PORTS
from corral.net import addresses, dialling

_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:@\[\]]+)(?::([0-9]{1,5}))?")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, scheme: str, authority: bytes) -> Self:
        parts = _AUTHORITY.fullmatch(authority.decode("latin-1"))
        if not parts or not 0 < (port := int(parts[2] or PORTS[scheme])) < 65536:
            raise Invalid("The request names no valid host and port")
        return cls(scheme, addresses.canonical(parts[1]), port)

    @property
    def authority(self) -> str:
        """As a Host header has it."""
        return dialling.authority(self.host, self.port).removesuffix(f":{PORTS[self.scheme]}")
