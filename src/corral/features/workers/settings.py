"""The `[workers]` table of corral.toml."""

from typing import Annotated

from pydantic import Field

from corral.domain.wire import Wire

LeaseSeconds = Annotated[int, Field(ge=1, le=86_400)]


class WorkersTable(Wire):
    lease_seconds: LeaseSeconds = 30
    """How long a worker may be silent before it counts as dead, unless it asks for another time."""


class WorkerSettings(Wire):
    workers: WorkersTable = WorkersTable()
