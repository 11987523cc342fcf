"""What the model is told of its order, and of a failed attempt."""

import re
from collections.abc import Sequence

from corral.context import tokens
from corral.domain import json
from corral.domain.resources.orders import Check, Checked, Order

_LAST_LINES, _EARLIER_LINES, _LONGEST_LINE = 50, 20, 400
_FEEDBACK_TOKENS = 3000
_MOST_PATHS = 20
_ALARMING = re.compile(r"fail|error|panic|traceback|assert|not ok|network request", re.IGNORECASE)


def rules(order: Order) -> str:
    """Telling the model only saves it attempts. The runtime holds it to these either way."""
    sections = {
        "Its inputs, which are also variables in your shell:": [
            f"{name}={json.text(value)}" for name, value in order.variables.items()
        ],
        "When you end your turn, these checks must pass in a fresh sandbox with your files:": order.verify,
        "A change in the workspace outside these paths fails the order:": order.scope or (),
        "These paths are protected. Whatever you change or add there is undone:": order.protect,
    }
    parts = ["\n- ".join([heading, *lines]) for heading, lines in sections.items() if lines]
    if order.scope == []:
        parts.append("Any change in the workspace fails the order.")
    if order.on_ask == "fail":
        parts.append("Nobody is there to answer. Asking a question fails the order.")
    return "\n\n".join(["The pinned objective is a work order.", *parts]) if parts else ""


def feedback(checked: Checked, attempts_left: int) -> str:
    failed = [check for check in checked.checks if check.exit_code != 0]
    parts = [f"The work order is not done. Fix what is below, then end your turn. Attempts left: {attempts_left}."]
    if checked.restored:
        parts.append(f"Your changes to these protected files were undone: {listed(checked.restored)}.")
    if checked.out_of_scope:
        parts.append(
            f"These are outside the order's scope. Put them back as they were: {listed(checked.out_of_scope)}."
        )
    parts += (failure(check, _FEEDBACK_TOKENS // len(failed)) for check in failed)
    return "\n\n".join(parts)


def failure(check: Check, room: int) -> str:
    ending = "did not finish" if check.exit_code is None else f"exit code {check.exit_code}"
    return f"$ {check.command}\n{failing_part(check.output, room)}\n[{ending}]"


def failing_part(output: str, room: int) -> str:
    """The end, where test runners sum up, and the earlier lines that sound like the cause."""
    lines = [line if len(line) <= _LONGEST_LINE else _shortened(line) for line in output.rstrip().splitlines()]
    end = tokens.tail("\n".join(lines[-_LAST_LINES:]), room * 2 / 3)
    if end == "\n".join(lines):
        return end or "(no output)"
    earlier = [line for line in lines[: -len(end.splitlines())] if _ALARMING.search(line)][:_EARLIER_LINES]
    return "\n".join(filter(None, [tokens.head("\n".join(earlier), room / 3), "[...]", end]))


def listed(paths: Sequence[str]) -> str:
    return ", ".join(paths[:_MOST_PATHS]) + (" and more" if paths[_MOST_PATHS:] else "")


def _shortened(line: str) -> str:
    return f"{line[: _LONGEST_LINE // 2]} [...] {line[-_LONGEST_LINE // 2 :]}"
