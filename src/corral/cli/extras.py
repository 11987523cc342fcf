"""The optional parts of Corral, which a checkout installs when they are first needed."""

import importlib
import os
import subprocess

from corral.domain.errors import Misconfigured


def install(name: str) -> None:
    """Only in a checkout, whose `bin/corral` names its setup script. Elsewhere what needs it says what to install."""
    if setup := os.environ.get("CORRAL_SETUP"):
        if subprocess.run([setup, name]).returncode:
            raise Misconfigured(f"`{setup} {name}` could not install Corral's {name} extra.")
        importlib.invalidate_caches()
