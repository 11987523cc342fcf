import sys
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import local_model, output, sessions, units
from corral.cli.connection import connect
from corral.cli.options import Json, SessionName
from corral.cli.resources.documents import File, Memory
from corral.domain import diffs


def promote(
    to: Annotated[str, typer.Option("--to", metavar="FILE", help="A Markdown file, or memory:STORE[/PATH].")],
    wanted: SessionName = None,
    apply: Annotated[bool, typer.Option("--apply", help="Make the change, besides showing it.")] = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="Ask no model to word the decisions.")] = False,
    as_json: Json = False,
) -> None:
    """It takes the pins, the goal state and your corrections, each in its last form. `git apply` takes the diff."""
    file = None if to.startswith(("memory:", "memstore_")) else File.open(to)
    session = sessions.find(connect(starts_work=not no_model), wanted)
    target = file or Memory.open(session.client, to.removeprefix("memory:"))
    if not no_model:
        local_model.prepare(session.model)
    draft = session.client.post(f"{session.path}/promotion", {"document": target.text or "", "use_model": not no_model})
    document = draft.pop("document")
    diff = diffs.unified(target.name, target.text, document)
    if apply and diff:
        target.save(document)
    if as_json:
        output.print_json(draft | {"path": target.name, "diff": diff, "applied": bool(apply and diff)})
    elif sys.stdout.isatty():
        output.answer(None, diff.removesuffix("\n"), as_json=False)
    else:  # A diff applies only if its context is the file's own bytes.
        sys.stdout.buffer.write(diff.encode())
        sys.stdout.buffer.flush()

    if not draft["decisions"]:
        output.note(f"Session {session.handle} has settled nothing. `corral pin --text` records a decision.")
        return
    if draft["fault"]:
        output.note(f"{draft['fault']}\nThe session's own words stand in for it.")
    earlier = f", without {units.count(draft['earlier_forms'], 'earlier form')}" if draft["earlier_forms"] else ""
    found = f"{units.count(len(draft['decisions']), 'decision')}{earlier}."
    if not diff:
        output.note(f"{found} {target.name} is up to date.")
    elif apply:
        output.note(f"{found} Wrote {target.name}.")
    else:
        elsewhere = f" The diff applies in {file.root}." if file and file.root != Path.cwd() else ""
        output.note(f"{found} Nothing was changed: add --apply to do that.{elsewhere}")
