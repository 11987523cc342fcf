"""The Markdown files with front matter that people write: work orders, agents and skills."""

import tempfile
from pathlib import Path

import pytest

from corral.cli import agent_file
from corral.cli.failure import Usage
from corral.cli.orders import file as order_file
from corral.domain import json, skill_file
from corral.domain.errors import Invalid
from tests.fuzz.damage import fuzzed, text_of

YAML = [
    *(
        f"!!{tag} "
        for tag in ("binary", "bool", "float", "int", "map", "null", "omap", "seq", "set", "str", "timestamp")
    ),
    *("&a ", "*a", "<<: ", "? ", "- ", "| ", "> ", "! ", "~", "=", "---", "...", "%YAML 1.1", "\n  "),
    *("2030-13-45", "2030-01-01", "1:2:3", "0x", "0b_", ".inf", ".nan", '"\\U99999999"', '"\\UFFFFFFFF"', '"\\x85"'),
]


@fuzzed(
    "---\ninputs:\n  month: May\nsetup: make\nverify:\n  - pytest -q\nprotect: tests/**, a.py\n---\nFix {month}.\n",
    "---\nagent: clerk\nnetwork: [example.test]\nsecrets: KEY\nlimits: {usd: 1.5, time: 1h30m, attempts: 2}\n---\nGo.",
    "---\nscope: ['src/*.py', '!b']\ntools: [bash]\non_ask: fail\nmemory: notes\nsources: docs\n---\nGo.",
    words=YAML,
)
def test_an_order_can_be_sent_and_saved_or_is_refused_by_name(data):
    try:
        order = order_file.parse(text_of(data), "task.md")
    except Usage as error:
        assert error.message.startswith("task.md")
    else:
        json.dumps(order.order.model_dump(mode="json"))
        assert order_file.parse(order.text(), "saved.md").order.verify == order.order.verify


@fuzzed(
    "---\nname: clerk\nmodel: big\nmetadata: {team: tax}\ntools:\n  - type: agent_toolset_20260401\n---\nBe brief.",
    "---\ntools: [{type: custom, name: a, description: b, input_schema: {type: object, properties: {c: d}}}]\n---\n",
    words=YAML,
)
def test_an_agent_can_be_sent_or_is_refused_by_name(data):
    with tempfile.NamedTemporaryFile(suffix=".md", buffering=0) as file:
        file.write(data)
        try:
            json.dumps(agent_file.read(Path(file.name), {}))
        except Usage as error:
            assert error.message.startswith(file.name)


@fuzzed(
    "---\nname: check-invoices\ndescription: Use when: an invoice #7 comes\nmetadata: {a: [b]}\n---\nCheck it.",
    '---\ndescription: >\n  Folded\n  text\nlicense: "MIT"\n---\n',
    words=YAML,
)
def test_a_skill_can_be_stored_or_is_refused(data):
    try:
        skill = skill_file.check(text_of(data), "folder")
    except Invalid as error:
        json.dumps(error.message)
    else:
        assert json.dumps([skill.name, skill.description]) and skill.name and skill.description


def test_a_check_does_not_silently_lose_its_negation():
    with pytest.raises(Usage, match=r"line 2: YAML takes ! for a tag\. Put the value in quotes"):
        order_file.parse("---\nverify: ! grep TODO notes.txt\n---\nTidy up.", "task.md")
