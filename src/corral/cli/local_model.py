"""Getting a local model ready here, where a person can see the progress, before the server needs it."""

import importlib
import os
import re
import subprocess
from pathlib import Path

from corral.cli import connection, places
from corral.domain.errors import Misconfigured


def prepare(model: str) -> None:
    """Does nothing for other models, or for a server that is not the background one."""
    config = places.config_file()
    if not connection.remote() and _may_be_local(model, config):
        from corral import settings
        from corral.models import local

        loaded = settings.load(config)
        if local.is_local(model, loaded):
            install_extra()
            local.prepare(model, loaded)


def install_extra(name: str = "local") -> None:
    """Only in a checkout, whose `bin/corral` names its setup script. Elsewhere what needs it says what to install."""
    if setup := os.environ.get("CORRAL_SETUP"):
        if subprocess.run([setup, name]).returncode:
            raise Misconfigured(f"`{setup} {name}` could not install Corral's {name} extra.")
        importlib.invalidate_caches()


def _may_be_local(model: str, config: Path | None) -> bool:
    """Spares other runs the imports that loading the settings takes."""
    return model.startswith("local") or bool(config and re.search(rb"""["']local["']""", config.read_bytes()))
