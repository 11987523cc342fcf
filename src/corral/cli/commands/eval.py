from typing import Annotated

import typer
from rich.text import Text

from corral.cli import drawing, output, sessions, units
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Json
from corral.cli.text import one_line
from corral.context.policies import BUILT_IN
from corral.domain.json import JsonObject

_HEADINGS = ("MODEL", "POLICY", "BUDGET", "IN VIEW", "BY RECALL", "RESETS", "CACHED", "SUMMARIES", "COST")


def evaluate(
    wanted: Annotated[str, typer.Option("--replay", metavar="SESSION", help="A name or an id prefix.")],
    models: Annotated[
        str | None, typer.Option("--model", "-m", metavar="X,Y", help="Whose profiles to use. Default: the session's.")
    ] = None,
    policies: Annotated[
        str | None, typer.Option("--policy", metavar="A,B", help="Default: all the built-in ones.")
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option("--budget-tokens", metavar="N", min=1000, help="Default: the agent's, or else each profile's."),
    ] = None,
    as_json: Json = False,
) -> None:
    """The recorded replies stay as they were, and no model is called."""
    model_ids, names = _listed("--model", models), _listed("--policy", policies) or list(BUILT_IN)
    session = sessions.find(connect(), wanted)
    common = {"budget_tokens": budget} if budget else {}
    replays = [
        session.client.get(f"{session.path}/replay", {"model": model, "policy": name, **common})
        for model in model_ids or [session.model]
        for name in names
    ]
    if as_json:
        output.print_json(replays)
        return
    console = drawing.open_console(stderr=False)
    for line in drawing.columns([[Text(heading, "dim") for heading in _HEADINGS], *map(_row, replays)]):
        console.print(line, soft_wrap=True)
    for note in _notes(replays):
        output.note(note)


def _listed(option: str, text: str | None) -> list[str]:
    names = [] if text is None else [name.strip() for name in text.split(",")]
    if not all(name and name.isprintable() for name in names):
        raise Usage(f"{option} takes names with commas between them, and {text!a} is not that.")
    return list(dict.fromkeys(names))


def _row(replay: JsonObject) -> list[Text]:
    def share(part: str, whole: str) -> str:
        return f"{replay[part] / replay[whole]:.1%}" if replay[whole] else "-"

    cells = (
        one_line(replay["model"], 40),
        one_line(replay["policy"], 24),
        "none" if replay["policy"] == "full" else f"{replay['budget_tokens']:,}",
        share("in_view", "needed"),
        share("one_recall_away", "needed"),
        str(replay["resets"]),
        share("cached_tokens", "input_tokens"),
        str(replay["summary_calls"]),
        units.count(replay["cost_tokens"], "token")
        if replay["cost_usd"] is None
        else units.dollars(replay["cost_usd"]),
    )
    return [Text(cell, "red" if replay["refused"] else "") for cell in cells]


def _notes(replays: list[JsonObject]) -> list[str]:
    requests, needed = units.count(replays[0]["requests"], "request"), units.count(replays[0]["needed"], "name")
    notes = [f"In {requests}, calls used {needed} from earlier results. This cannot show how a model would have acted."]
    notes += [
        f"{replay['model']} with {replay['policy']}: {units.count(replay['refused'], 'request')} would not have fitted."
        for replay in replays
        if replay["refused"]
    ]
    if not any(replay["resets"] or replay["refused"] for replay in replays):
        notes.append("The session never outgrew a budget. Set a smaller one with --budget-tokens to see a difference.")
    return notes
