"""`corral eval --replay`: a finished session, run again under other policies with no model."""

from rich.text import Text

from corral.cli import output, sessions, units
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.text import one_line
from corral.context.policies import BUILT_IN
from corral.domain.json import JsonObject

_HEADINGS = ("MODEL", "POLICY", "BUDGET", "IN VIEW", "BY RECALL", "RESETS", "CACHED", "SUMMARIES", "COST")


def compare(wanted: str, model_ids: list[str], policies: list[str], budget: int | None, *, as_json: bool) -> None:
    session = sessions.find(connect(), wanted)
    common = {"budget_tokens": budget} if budget else {}
    replays = [
        session.client.get(f"{session.path}/replay", {"model": model, "policy": name, **common})
        for model in model_ids or [session.model]
        for name in policies or BUILT_IN
    ]
    if as_json:
        output.print_json(replays)
        return
    layout.print_table(_HEADINGS, map(_row, replays), whole=True)
    for note in _notes(replays):
        output.note(note)


def _row(replay: JsonObject) -> list[Text]:
    def share(part: str, whole: str) -> str:
        return f"{replay[part] / replay[whole]:.1%}" if replay[whole] else "-"

    cost = replay["cost_usd"]
    cells = (
        one_line(replay["model"], 40),
        one_line(replay["policy"], 24),
        "none" if replay["policy"] == "full" else f"{replay['budget_tokens']:,}",
        share("in_view", "needed"),
        share("one_recall_away", "needed"),
        str(replay["resets"]),
        share("cached_tokens", "input_tokens"),
        str(replay["summary_calls"]),
        units.count(replay["cost_tokens"], "token") if cost is None else units.dollars(cost),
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
