from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from corral.cli import launch, output, sessions, units
from corral.cli.connection import connect
from corral.cli.display import drawing
from corral.cli.failure import Usage
from corral.cli.options import Json
from corral.cli.orders import Settings, Trust, comparison
from corral.cli.text import one_line
from corral.context.policies import BUILT_IN
from corral.domain.json import JsonObject

_HEADINGS = ("MODEL", "POLICY", "BUDGET", "IN VIEW", "BY RECALL", "RESETS", "CACHED", "SUMMARIES", "COST")


def evaluate(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[ORDER]...", help="Work orders, with checks.")] = None,
    wanted: Annotated[
        str | None, typer.Option("--replay", metavar="SESSION", help="Replay this session instead, with no model.")
    ] = None,
    models: Annotated[
        str | None, typer.Option("--model", "-m", metavar="X,Y", help="Default: the agent's, or the session's.")
    ] = None,
    policies: Annotated[
        str | None,
        typer.Option("--policy", metavar="A,B", help="Default: the agent's, or for a replay all that are built in."),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option("--budget-tokens", metavar="N", min=1000, help="Default: the agent's, or else each profile's."),
    ] = None,
    directory: launch.Directory = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="SESSION", help="Compare continuing this session with a handoff from it."),
    ] = None,
    runs: Annotated[int, typer.Option("--runs", "-n", metavar="N", min=1, max=1000, help="Of each combination.")] = 3,
    jobs: Annotated[int, typer.Option("--jobs", "-j", metavar="N", min=1, max=64, help="How many run at a time.")] = 4,
    settings: Settings = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Every order runs on every model and policy, and each run is paid for. A replay keeps the recorded replies."""
    model_ids, names = _listed("--model", models), _listed("--policy", policies)
    if wanted is not None:
        if paths or directory or source or settings:
            raise Usage("--replay runs nothing, so it takes no order, -C, --from or --set.")
        _replay(wanted, model_ids, names or list(BUILT_IN), budget, as_json=as_json)
        return
    if not paths:
        raise Usage("Name the orders to run, as in `corral eval fix.md -C . -m X,Y`, or give --replay SESSION.")
    orders, flags = comparison.read(paths, settings or ()), launch.Launch(directory=directory)
    bench, arms = comparison.arrange(
        orders, flags, models=model_ids, policies=names, source=source, budget_tokens=budget, trusted=trust
    )
    comparison.compare(bench, arms, runs=runs, jobs=jobs, as_json=as_json)


def _replay(wanted: str, model_ids: list[str], names: list[str], budget: int | None, *, as_json: bool) -> None:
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
