import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import Visitor
from tests.support.server import KEY, Corral

CONFIG = """
[console]
origins = ["https://Corral.Example.com:443"]

[egress]
allow_private = ["127.0.0.1/32"]
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def corral(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral"), CONFIG) as running:
        yield running


@pytest.fixture
def visitor(corral):
    return Visitor(corral)


@pytest.fixture(scope="module")
def chromium():
    """Playwright runs an event loop on this thread, so it must not outlast the module."""
    with sync_playwright() as playwright:
        assert shutil.which("chromium"), "Chromium is missing. `bin/setup test` installs it."
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def page(chromium, corral):
    """Signed in. The test fails if a script throws, the policy is violated, or another origin is asked for."""
    context = chromium.new_context(base_url=corral.url)
    context.request.post("/console/sign-in", form={"key": KEY}, max_redirects=0)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    context.on("request", lambda request: request.url.startswith(f"{corral.url}/") or faults.append(request.url))
    yield page
    context.close()
    assert not faults
