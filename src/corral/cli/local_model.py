"""Getting a local model ready here, where a person can see the progress, before the server needs it."""

import importlib
import importlib.util
import os
import subprocess

from corral.cli import connection, places
from corral.domain.errors import Misconfigured


def prepare(model: str) -> None:
    """Does nothing for other models, or for a server that is not the background one."""
    if connection.remote() or model.partition("/")[0] != "local":
        return
    install_extra()
    from corral import settings
    from corral.models import local

    local.prepare(model, settings.load(places.config_file()))


def install_extra() -> None:
    """Only in a checkout, whose `bin/corral` names its setup script. Elsewhere the model says what to install."""
    if (setup := os.environ.get("CORRAL_SETUP")) and not importlib.util.find_spec("xllamacpp"):
        if subprocess.run([setup, "local"]).returncode:
            raise Misconfigured(f"`{setup} local` could not install what a local model needs.")
        importlib.invalidate_caches()
