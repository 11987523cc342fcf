from pathlib import Path
from typing import Annotated

import typer

from corral.cli import replays
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.options import Directory, Json
from corral.cli.orders import Settings, Trust, comparison


def evaluate(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="ORDER", help="Work orders, with checks.")] = None,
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
    directory: Directory = None,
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
        replays.compare(wanted, model_ids, names, budget, as_json=as_json)
        return
    if not paths:
        raise Usage("Name the orders to run, as in `corral eval fix.md -C . -m X,Y`, or give --replay SESSION.")
    orders, flags = comparison.read(paths, settings or ()), Launch(directory=directory)
    bench, arms = comparison.arrange(
        orders, flags, models=model_ids, policies=names, source=source, budget_tokens=budget, trusted=trust
    )
    comparison.compare(bench, arms, runs=runs, jobs=jobs, as_json=as_json)


def _listed(option: str, text: str | None) -> list[str]:
    names = [] if text is None else [name.strip() for name in text.split(",")]
    if not all(name and name.isprintable() for name in names):
        raise Usage(f"{option} takes names with commas between them, and {text!a} is not that.")
    return list(dict.fromkeys(names))
