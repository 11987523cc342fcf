"""What `corral eval ORDER...` runs, and its report."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import typer
from rich.text import Text

from corral.cli import output, sessions, units
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.failure import ExitCode, Usage
from corral.cli.launch import Launch
from corral.cli.orders import file, intervals, running, trials
from corral.cli.orders.file import Needs, OrderFile
from corral.cli.orders.trials import Arm, Bench, Start
from corral.cli.text import one_line
from corral.domain.json import JsonObject

_OWN_POLICY: Sequence[str | None] = (None,)
_HEADINGS = ("ORDER", "MODEL", "POLICY", "START", "RUNS", "PASSED", "COST", "RESETS", "EARLY STOPS")


def read(paths: Sequence[Path], settings: Sequence[str]) -> list[OrderFile]:
    orders = [file.read(path, settings) for path in dict.fromkeys(paths)]
    if unchecked := [order.path for order in orders if not order.order.verify]:
        raise Usage(f"{unchecked[0]} has no `verify`, so nothing could say whether a run passed.")
    return orders


def arrange(
    orders: Sequence[OrderFile],
    flags: Launch,
    *,
    models: Sequence[str],
    policies: Sequence[str],
    source: str | None,
    budget_tokens: int | None,
    trusted: bool,
) -> tuple[Bench, list[Arm]]:
    flags = replace(flags, model=next(iter(models), None))
    flags.check()
    if source is not None and (flags.directory or any(order.needs != Needs() for order in orders)):
        raise Usage("With --from, the files, agent, network, secrets and memory are the session's. Leave out others.")
    launches = [flags if source else running.checked(order, flags, trusted=trusted) for order in orders]
    client = connect(starts_work=True)
    bench = Bench(client, None if source is None else sessions.find(client, source), budget_tokens)
    starts: Sequence[Start] = ("continued", "handoff") if source else ("fresh",)
    defaults = [bench.prepare(order, launch) for order, launch in zip(orders, launches, strict=True)]
    return bench, [
        Arm(order, model, policy, start)
        for order, default in zip(orders, defaults, strict=True)
        for model in models or [default]
        for policy in policies or _OWN_POLICY
        for start in starts
    ]


def compare(bench: Bench, arms: Sequence[Arm], *, runs: int, jobs: int, as_json: bool) -> None:
    """Ctrl-C reports the runs that have ended."""
    bench.check(arms)
    total = len(arms) * runs
    output.note(f"{units.count(total, 'run')}, {min(jobs, total)} at a time.")
    try:
        with closing(trials.run(bench, arms, runs=runs, jobs=jobs)) as results:
            for done, (arm, trial) in enumerate(results, 1):
                ending = f"{trial.status} ({trial.reason})" if trial.reason else trial.status
                output.note(f"{done}/{total}  {'  '.join(_names(arm))}  {ending}  {trial.session_id}")
    except KeyboardInterrupt:
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    finally:
        if ran := [arm for arm in arms if arm.trials]:
            _report(ran, as_json=as_json)


def _report(arms: Sequence[Arm], *, as_json: bool) -> None:
    if as_json:
        output.print_json([_summary(arm) for arm in arms])
        return
    layout.print_table(_HEADINGS, map(_row, arms), whole=True)
    output.note("Cost and resets are means of a run. Brackets hold 95% intervals, which more --runs will narrow.")


def _summary(arm: Arm) -> JsonObject:
    estimates = {
        "pass_rate": intervals.share([trial.status == "verified" for trial in arm.trials]),
        "cost_usd": intervals.mean([trial.cost_usd for trial in arm.trials]),
        "tokens": intervals.mean([trial.tokens for trial in arm.trials]),
        "seconds": intervals.mean([trial.seconds for trial in arm.trials]),
        "resets": intervals.mean([trial.resets for trial in arm.trials]),
        "early_stop_rate": intervals.share([trial.stopped_early for trial in arm.trials]),
    }
    names = {"order": str(arm.file.path), "model": arm.model, "policy": arm.policy, "start": arm.start}
    figures = {name: estimate._asdict() for name, estimate in estimates.items()}
    return names | figures | {"runs": [asdict(trial) for trial in arm.trials]}


def _row(arm: Arm) -> list[Text]:
    summary = _summary(arm)

    def cell(name: str, spell: Callable[[float], str], unit: str = "") -> Text:
        value, low, high = summary[name].values()
        return Text.assemble(spell(value), unit, ("" if low is None else f" [{spell(low)}-{spell(high)}]", "dim"))

    is_priced = summary["cost_usd"]["value"]
    return [
        *map(Text, (*_names(arm), str(len(arm.trials)))),
        cell("pass_rate", "{:.0%}".format),
        cell("cost_usd", units.dollars) if is_priced else cell("tokens", "{:,.0f}".format, " tokens"),
        cell("resets", "{:.1f}".format),
        cell("early_stop_rate", "{:.0%}".format),
    ]


def _names(arm: Arm) -> list[str]:
    return [one_line(name, 60) for name in (str(arm.file.path), arm.model, arm.policy or "default", arm.start)]
