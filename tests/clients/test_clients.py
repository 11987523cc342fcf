"""Other official SDKs, each running a suite of its own against the real server. `bin/setup test` installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from corral.testing import Call
from tests.support.server import KEY

HERE = Path(__file__).parent
ALONE = ("--noconftest", "-c", os.devnull, "-p", "no:cacheprovider")  # Without this project's fixtures and settings.

SUITES = {
    "typescript": (["node", "--test", "typescript_sdk.mjs"], {}),
    "python-1.15": (
        [sys.executable, "-m", "pytest", *ALONE, "--tb=short", "older_sdk.py"],
        {"PYTHONPATH": str(Path(sys.prefix, "older-sdk")), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    ),
}


def obey(request):
    """The model calls a tool when told "call NAME INPUT", and repeats any other message, or a result."""
    if request.items[-1].kind == "result":
        return f"Result: {request.results[-1].strip()}"
    text = request.texts("user")[-1]
    if not text.startswith("call "):
        return ["You said: ", text]
    _, name, given = text.split(" ", 2)
    return Call(name, json.loads(given))


@pytest.mark.parametrize("suite", SUITES)
def test_an_sdk_works_with_nothing_changed_but_its_base_url_and_key(corral, suite):
    command, environ = SUITES[suite]
    corral.model.script = obey
    environ = environ | {"PATH": os.environ["PATH"], "ANTHROPIC_BASE_URL": corral.url, "ANTHROPIC_API_KEY": KEY}
    ran = subprocess.run(command, cwd=HERE, env=environ, capture_output=True, text=True, timeout=100)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert corral.model.requests
