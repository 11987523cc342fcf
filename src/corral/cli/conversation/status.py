"""The lines around the input that say where a session stands."""

import time

from rich.text import Text

from corral.cli import units
from corral.cli.conversation.dialogue import Dialogue
from corral.cli.text import one_line

_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MOST_QUEUED_SHOWN = 3
_NEARLY_FULL = 0.8


def activity(dialogue: Dialogue, command: str | None, width: int) -> list[Text]:
    lines = [Text(f"> {one_line(text[:1000], width - 12)}  queued", "dim") for text in dialogue.unread]
    if call := dialogue.asking:
        name = one_line(call.name, 30)
        keys = ("y", "bold"), " yes · ", ("n", "bold"), " no · ", ("a", "bold"), f" always allow {name}"
        doing = [Text.assemble((f"Allow {name}?  ", "bold yellow"), *keys)]
    elif command:
        doing = [_spinning(command, "")]
    elif since := dialogue.working_since:
        what = "Interrupting" if dialogue.interrupting else dialogue.scene.activity
        doing = [_spinning(what, f"{units.duration(time.monotonic() - since)} · Ctrl-C to interrupt")]
    else:
        doing = []
    return [*doing, *lines[-_MOST_QUEUED_SHOWN:]]


def line(dialogue: Dialogue, hint: Text, width: int) -> Text:
    session, facts = dialogue.session, [Text(one_line(dialogue.session.model, 40), "dim")]
    if budget := dialogue.budget_tokens:
        share = dialogue.tokens / budget
        amount = f"context {share:.0%} ({_thousands(dialogue.tokens)} of {_thousands(budget)})"
        facts.append(Text(amount, "yellow" if share >= _NEARLY_FULL else "dim"))
    cost, limit = session.record["corral"]["cost_usd"], session.record.get("budget")
    if cost or limit:
        most = f" of {units.dollars(int(limit['max_list_cost']['amount']) / 100)}" if limit else ""
        facts.append(Text(units.dollars(cost or 0) + most, "dim"))
    left = Text(" · ", "dim").join([*facts, Text(session.handle, "dim")])
    left.truncate(max(width - hint.cell_len - 2, 0), overflow="ellipsis", pad=True)
    return Text("  ").join([left, hint])


def _spinning(what: str, facts: str) -> Text:
    frame = _FRAMES[int(time.monotonic() * 10) % len(_FRAMES)]
    return Text.assemble((frame, "cyan"), f" {what}  ", (facts, "dim"))


def _thousands(tokens: int) -> str:
    return f"{tokens / 1000:.{0 if tokens >= 10_000 else 1}f}k"
