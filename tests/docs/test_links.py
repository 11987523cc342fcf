import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.docs.manual import PAGES, ROOT


def leads_somewhere(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = os.path.normpath(Path(folder, path)) if path else page
    return (ROOT / target).exists() and (not anchor or (target in PAGES and anchor in PAGES[target].anchors))


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = [link for link in PAGES[page].links if not link.startswith("https://")]
    assert [link for link in links if not leads_somewhere(link, Path(page).parent, page)] == []


def test_the_manual_lists_every_page():
    listed = {f"docs/{link.partition('#')[0]}" for link in PAGES["docs/README.md"].links}
    assert {page for page in PAGES if page.startswith("docs/")} - listed == {"docs/README.md"}


def test_the_pages_that_code_names_exist():
    of_imagined_projects = {"docs/tax.md", "docs/agents.md"}
    search = ["grep", "-rIhoE", r"\bdocs/[a-z-]+\.md(#[a-z_-]+)?", "src", "benchmarks", "examples", "deploy", "bin"]
    named = set(subprocess.run(search, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split())
    assert [link for link in named - of_imagined_projects if not leads_somewhere(link, ".")] == []


def test_the_map_of_the_code_has_every_package():
    mapped = set(PAGES["docs/architecture.md"].spans)
    parts = [path for path in (ROOT / "src/corral").iterdir() if re.fullmatch(r"[a-z]\w+(\.py)?", path.name)]
    assert [path.name for path in parts if path.name not in mapped] == []
