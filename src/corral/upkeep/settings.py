"""The `[retention]` table of corral.toml."""

from typing import Annotated, Literal

from pydantic import Field

from corral.domain.wire import Wire

Days = Annotated[int, Field(ge=1, le=36_500, strict=True)] | Literal["forever"]


class Retention(Wire):
    session_days: Days = "forever"
    """Since a session's last event."""
    sandbox_days: Days = 30
    """Since a session's last event. Its files come back from their checkpoint."""
    memory_version_days: Days = 30
    """Since a version was replaced or deleted."""
    snapshot_days: Days = 30
    """Since the upgrade."""


class RetentionSettings(Wire):
    retention: Retention = Retention()
