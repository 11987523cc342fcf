import re
import textwrap
from pathlib import Path
from typing import Annotated

import typer
import yaml

from corral.cli import local_model, output, sessions, units
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Json
from corral.cli.text import one_line, plain
from corral.domain.json import JsonObject

skills = typer.Typer()

_FOLDER = Path(".corral/skills")
_SESSIONS_SHOWN = 8
_TEMPLATE = {
    "name": "new-skill",
    "description": "Say what this skill does and when to use it. Agents see only this line until they open it.",
    "body": "# Title\n\n## Steps\n\n1. What to do first, with the exact command.\n2. How to tell that it worked.\n",
}


@skills.command()
def suggest(
    last: Annotated[int, typer.Option(metavar="N", min=2, max=1000, help="How many sessions to read.")] = 200,
    min_sessions: Annotated[int, typer.Option(metavar="N", min=2, max=1000, help="In how many it has to recur.")] = 3,
    as_json: Json = False,
) -> None:
    """Find instructions and command sequences that recur across sessions."""
    found = connect().get("/v1/skill_suggestions", {"last": last, "min_sessions": min_sessions})
    if found["embedding_fault"]:
        output.note(f"The embedding model failed, so only words were compared. {found['embedding_fault']}")
    shown = [_suggestion(number, each, found["sessions_read"]) for number, each in enumerate(found["data"], 1)]
    if not shown:
        output.note(f"Read {units.count(found['sessions_read'], 'session')}. Nothing recurs in {min_sessions} or more.")
    output.answer(found["data"], "\n\n".join(shown), as_json=as_json)


@skills.command()
def new(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: from the session's task.")] = None,
    source: Annotated[str | None, typer.Option("--from", metavar="SESSION", help="Draft it from this session.")] = None,
    no_model: Annotated[bool, typer.Option("--no-model", help="Ask no model to word the draft.")] = False,
    as_json: Json = False,
) -> None:
    """Write .corral/skills/NAME/SKILL.md: a template, or a draft from a session."""
    if name is not None:
        if len(name) > 64 or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
            raise Usage("A skill's name has up to 64 lower-case letters, digits and single dashes, as in cut-release.")
        if (_FOLDER / name / "SKILL.md").exists():
            raise Usage(f"{_FOLDER / name / 'SKILL.md'} exists. Choose another name, or remove it.")
    draft = _TEMPLATE if source is None else _drafted(source, use_model=not no_model)
    name = name or _unused(draft["name"])
    fields = {"name": name, "description": one_line(draft["description"], 1024)}
    front_matter = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=2000)
    path = _FOLDER / name / "SKILL.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(f"---\n{front_matter}---\n\n{plain(draft['body'])}")
    output.note("Edit it before you commit it. Sessions that get this directory with -C will find it.")
    output.answer(fields | {"path": str(path), "drafted_by": draft.get("drafted_by")}, str(path), as_json=as_json)


def _drafted(wanted: str, *, use_model: bool) -> JsonObject:
    session = sessions.find(connect(starts_work=use_model), wanted)
    if use_model:
        local_model.prepare(session.model)
    draft = session.client.post(f"{session.path}/skill_draft", {"use_model": use_model})
    if draft["fault"]:
        output.note(f"{draft['fault']}\nThis draft lists the session's own steps.")
    return draft


def _unused(name: str) -> str:
    numbered = (f"{name[:58].rstrip('-')}-{number}" for number in range(2, 10_000))
    return next(each for each in (name, *numbered) if not (_FOLDER / each).exists())


def _suggestion(number: int, suggestion: JsonObject, read: int) -> str:
    evidence, lines = suggestion["evidence"], []
    if suggestion["instruction"]:
        lines.append(f"Asked: {one_line(suggestion['instruction'], 300)}")
    if suggestion["steps"]:
        lines.append(f"Steps: {one_line(' → '.join(suggestion['steps']), 300)}")
    for each in evidence[:_SESSIONS_SHOWN]:
        lines += [each["session_id"], *(f"  {e['event_id']}  {one_line(e['text'], 64)}" for e in each["events"])]
    if len(evidence) > _SESSIONS_SHOWN:
        lines.append(f"--json has the other {len(evidence) - _SESSIONS_SHOWN}.")
    lines.append(f"Draft a skill: corral skills new --from {evidence[0]['session_id']}")
    return f"{number}. In {len(evidence)} of {read} sessions\n" + textwrap.indent("\n".join(lines), "   ")
