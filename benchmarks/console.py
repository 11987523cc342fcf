"""How long a session of 100,000 events takes to open in Chromium, on a server that has just started."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks._process import serving
from benchmarks.long_log import BUDGET, LONG, seed, settle, turn
from corral.testing import ScriptedProvider

STARTS = 3
MOST_SECONDS = 1

# By the browser's clock, from the start of the navigation to a painted frame that has the element.
_PAINTED = """async (selector) => {
    do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
    await new Promise(requestAnimationFrame);
    return performance.now();
}"""


def seconds(page, address, ready):
    page.goto(address)
    return page.evaluate(_PAINTED, ready) / 1000


def main():
    with ScriptedProvider() as provider, tempfile.TemporaryDirectory() as home:
        config = provider.config()
        with serving(config, home) as server:
            tools, context = [{"type": "agent_toolset_20260401"}], {"budget_tokens": BUDGET}
            agent = server.post("/v1/agents", name="a", model="scripted", tools=tools, context=context)
            environment = server.post("/v1/environments", name="e")
            session_id = server.post("/v1/sessions", agent=agent["id"], environment_id=environment["id"])["id"]
            turn(server, provider, session_id)
        asyncio.run(seed(Path(home, "data"), session_id, LONG))
        with serving(config, home) as server:
            turn(server, provider, session_id)  # A brain saves the snapshot that a real run would have left.
        opens, path = [], f"/console/sessions/{session_id}"
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for start in range(STARTS):
                with serving(config, home) as server, browser.new_context(base_url=str(server.http.base_url)) as tabs:
                    tabs.request.post("/console/sign-in", form={"key": "k"})
                    page = tabs.new_page()
                    page.goto("/console/sessions")
                    settle(server)
                    opens.append(seconds(page, path, ".step .reply"))
                    if start == STARTS - 1:
                        middle = server.http.get(f"/v1/sessions/{session_id}/steps").json()["total"] // 2
                        for name, address, ready in (
                            ("the timeline again", path, ".step .reply"),
                            (f"the timeline at step {middle:,}", f"{path}?step={middle}", ".sought"),
                            ("its problems", f"{path}?problems=true", ".empty"),
                            ("the context with its first chart", f"{path}/context", ".chart"),
                            ("the context again", f"{path}/context", ".chart"),
                            (f"the context at step {middle:,}", f"{path}/context?step={middle}", ".chart"),
                        ):
                            print(f"{name}: {seconds(page, address, ready):.2f} s")
    print(f"a session of {LONG:,} events first opens in {median(opens):.2f} s")
    return median(opens) >= MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
