"""Getting a local model ready here, where a person can see the progress, before the server needs it."""

import re
from pathlib import Path

from corral.cli import connection, extras, places


def prepare(model: str) -> None:
    """Does nothing for other models, or for a server that is not the background one."""
    config = places.config_file()
    if not connection.remote() and _may_be_local(model, config):
        from corral import settings
        from corral.models import local

        loaded = settings.load(config)
        if local.is_local(model, loaded):
            extras.install("local")
            local.prepare(model, loaded)


def _may_be_local(model: str, config: Path | None) -> bool:
    """Spares other runs the imports that loading the settings takes."""
    return model.startswith("local") or bool(config and re.search(rb"""["']local["']""", config.read_bytes()))
