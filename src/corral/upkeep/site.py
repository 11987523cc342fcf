"""Where one installation keeps its data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from corral.domain.errors import Misconfigured
from corral.store import census, secrets, transfer
from corral.vault import Sealer, sealing

MOVED = "moved"
"""A file that says that the folder's SQLite database has been succeeded by one in PostgreSQL."""


@dataclass(frozen=True, slots=True)
class Site:
    data: Path
    database_url: str | None = None
    blobs_setting: str | None = None

    @property
    def database(self) -> Path | str:
        return self.database_url or self.data / transfer.FILE

    @property
    def blobs(self) -> Path | str:
        return self.blobs_setting or self.data / "blobs"

    def require_data(self) -> None:
        """A forgotten setting must not make a backup of stale data, or have it say which blobs are unused."""
        if self.database_url:
            return
        if (self.data / MOVED).exists():
            raise Misconfigured(
                f"The data in {self.data} was moved to PostgreSQL. Set `database` or CORRAL_DATABASE, as the server "
                f"does. If the server is back on SQLite, delete {self.data / MOVED}."
            )
        if not (self.data / transfer.FILE).exists():
            raise Misconfigured(f"{self.data} has no {transfer.FILE}. Give the same --data and --config as the server.")

    def keys(self, environ: Mapping[str, str]) -> list[bytes]:
        """The sealing keys that a server here would have."""
        if text := environ.get(sealing.VARIABLE):
            return sealing.keys_in(text, sealing.VARIABLE)
        return sealing.keys_from(file) if (file := self.data / sealing.FILE).exists() else []


def locked_secrets(keys: list[bytes], connection: Connection) -> int:
    """How many open with none of these keys."""
    sealer, held = Sealer(keys), census.sealed_secrets(connection)
    return sum(not sealer.opens(sealed, secrets.purpose(workspace_id, owner)) for workspace_id, owner, sealed in held)
