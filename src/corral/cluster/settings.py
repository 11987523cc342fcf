"""The cluster's part of corral.toml."""

from typing import Annotated, Literal

from pydantic import Field

from corral.domain.resources.common import Name
from corral.domain.wire import Wire

Role = Literal["api", "brain", "hands"]


class Cluster(Wire):
    temporal: Name | None = None
    """Its frontend, as host:port."""
    namespace: Name = "default"
    queue: Name = "corral"
    tls: bool = False
    """For Temporal."""
    takeover_seconds: Annotated[float, Field(ge=1, le=600)] = 3
    """How long a node may be silent before its work goes to another."""
    drain_seconds: Annotated[float, Field(ge=0, le=3600)] = 25
    """How long a node that is told to stop waits for what is under way."""


class ClusterSettings(Wire):
    cluster: Cluster = Cluster()
