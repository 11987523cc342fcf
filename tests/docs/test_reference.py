"""The names and defaults that the pages give in passing, held against the code."""

import re
from functools import cache, reduce

import typer

from corral import cli
from corral.settings import Settings
from tests.docs.manual import PAGES, ROOT, blocks, commands

SPANS = sorted({span for page in PAGES.values() for span in page.spans})


@cache
def command_named(name):
    return typer.main.get_command(cli._app(wanted=name)).commands[name]


def options_of(command):
    return {"--help", *(option for parameter in command.params for option in parameter.opts)}


def is_real(line):
    """Whether a line such as `corral keys ls [--all]` names a command that has those options."""
    _, name, *rest = re.split(r"[\s\[\]]+", re.sub(r"""".*?"|'.*?'|#.*""", "", line))
    if not name.islower() or name.startswith("-"):
        name, rest = "chat", [name, *rest]
    if name not in cli.COMMANDS:
        return False
    command = command_named(name)
    if rest and hasattr(command, "commands") and not (command := command.commands.get(rest[0])):
        return False
    return {word for word in rest if re.fullmatch(r"--?[a-zA-Z][\w-]*", word)} <= options_of(command)


def test_every_command_and_option_that_is_mentioned_exists():
    typed = [command for block in blocks("sh", "console") for command, _ in commands(block) if command]
    lines = [line.partition(" | jq")[0] for line in SPANS + typed if line.startswith("corral ")]
    assert len(lines) > 100
    assert [line for line in lines if not is_real(line)] == ["corral stauts"]  # The manual's example of a typo.


def test_every_option_is_mentioned():
    text = "".join((ROOT / page).read_text() for page in PAGES)
    groups = [command_named(name) for name in cli.COMMANDS]
    every = [command for group in groups for command in getattr(group, "commands", {"": group}).values()]
    options = [each.opts for command in every for each in command.params if each.opts[0].startswith("-")]
    assert [names for names in options if not any(re.search(rf"{name}\b", text) for name in names)] == []


def test_every_route_that_is_mentioned_exists(corral):
    def shape(path):
        return re.sub(r"\{\w+\}", "{}", path)

    paths = corral.http.get("/openapi.json").json()["paths"]
    served = {(method.upper(), shape(path)) for path, methods in paths.items() for method in methods}
    mentioned = [found for span in SPANS if (found := re.match(r"(GET|POST|DELETE) (/v1/[^?\s]*)", span))]
    assert len(mentioned) > 30
    assert [found[0] for found in mentioned if (found[1], shape(found[2])) not in served] == []


def test_every_variable_and_event_that_is_mentioned_exists():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    variables = {name for span in SPANS for name in re.findall(r"\bCORRAL_[A-Z_]+", span)}
    events = {span for span in SPANS if re.fullmatch(r"(corral|span|user|agent|session)\.[a-z_]+ed", span)}
    assert len(variables) > 8 and len(events) > 8
    assert [name for name in variables | events if name not in source] == []


def test_the_defaults_in_the_table_of_limits_are_the_real_ones():
    limits = (ROOT / "docs/configuration.md").read_text().partition("## Limits")[2]
    rows = re.findall(r"^\| `([\w.]+)` \| (\w+) \|", limits, re.MULTILINE)
    assert len(rows) > 15
    for name, default in rows:
        real = reduce(getattr, name.split("."), Settings())
        assert real == (int(default) if default.isdigit() else None if default == "none" else default), name
