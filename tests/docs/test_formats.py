"""The files that the pages show, loaded by the parsers that would read them."""

import configparser
import json
import tomllib
from importlib.metadata import EntryPoint

import pytest
import yaml

from corral import settings
from corral.cli import agent_file
from corral.cli.orders import file as order_file
from corral.domain import skill_file
from tests.docs.manual import PAGES, blocks
from tests.support.sites import AUTHORITY

SHOWING_DEFAULTS = {"docs/sandbox.md#limits", "docs/data.md#retention", "docs/configuration.md#retries"}


def test_every_block_is_in_a_language_that_is_checked_or_is_a_sketch():
    checked = {"sh", "console", "python", "toml", "markdown", "yaml", "json", "ini", "nginx"}
    assert {block.language for page in PAGES.values() for block in page.blocks} <= checked | {"text", "mermaid"}


@pytest.mark.parametrize("block", blocks("toml"), ids=str)
def test_toml_is_a_config_that_a_server_takes(block, tmp_path):
    if project := tomllib.loads(block.text).get("project"):
        ((group, policies),) = project["entry-points"].items()
        assert group == "corral.context_policies"
        assert all(EntryPoint(name, target, group).attr for name, target in policies.items())
        return
    AUTHORITY.cert_pem.write_to_path(tmp_path / "company.pem")
    for folder in ("bin", "pkg/tool"):
        (tmp_path / folder).mkdir(parents=True)
    text = block.text
    for folder in ("/etc/corral", "/srv/go", "~/.nvm/versions/node/v22.12.0"):
        text = text.replace(folder, str(tmp_path))
    (tmp_path / "corral.toml").write_text(text)
    loaded = settings.load(tmp_path / "corral.toml")
    if str(block) in SHOWING_DEFAULTS:
        assert loaded.model_dump() == settings.Settings().model_dump()


@pytest.mark.parametrize("block", blocks("markdown"), ids=str)
def test_markdown_is_the_kind_of_file_that_its_page_is_about(block, tmp_path):
    (path := tmp_path / "example.md").write_text(block.text)
    bodies = {
        "docs/orders.md": lambda: order_file.read(path).order.objective,
        "docs/terminal.md": lambda: agent_file.read(path, {})["system"],
        "docs/skills.md": lambda: skill_file.check(block.text).description,
    }
    assert bodies[block.page]() in block.text


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_yaml_parses_and_an_agents_context_is_valid(block, tmp_path):
    if context := yaml.safe_load(block.text).get("context"):
        (path := tmp_path / "agent.md").write_text(f"---\n{block.text}---\n")
        assert agent_file.read(path, {})["context"].items() >= context.items()


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_json_parses(block):
    assert json.loads(block.text)


@pytest.mark.parametrize("block", blocks("ini"), ids=str)
def test_a_systemd_unit_parses(block):
    unit = configparser.ConfigParser()
    unit.read_string(block.text)
    assert unit.has_section("Service") or unit.has_section("Timer")
