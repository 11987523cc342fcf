"""The `[egress]` table of corral.toml."""

from pydantic import Field, FilePath, IPvAnyAddress, IPvAnyNetwork

from corral.domain.resources.hosts import HostPattern
from corral.domain.wire import Wire


class Egress(Wire):
    allow_private: list[IPvAnyNetwork] = Field(default_factory=list)
    trusted_ca: list[FilePath] = Field(default_factory=list)
    hosts: dict[HostPattern, IPvAnyAddress] = Field(default_factory=dict)


class EgressSettings(Wire):
    egress: Egress = Field(default_factory=Egress)
