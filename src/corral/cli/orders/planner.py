"""The agent that explores and writes an order. It cannot change a file, since it has no tool that could."""

import re

from corral.cli.client import Refused
from corral.cli.failure import Usage
from corral.cli.orders import file
from corral.cli.orders.file import OrderFile
from corral.cli.resources.agents import Definition
from corral.cli.sessions import Session

NAME = "planner"

_TOOLS = ("bash", "read", "write", "edit", "glob", "grep", "web_fetch", "web_search")
_PROMPT = f"""\
You plan a task. You do not carry it out. Another agent will, with a copy of /workspace and your work order. It will \
see nothing of this conversation, so put in the order what it needs, and leave out your dead ends.

First read enough of /workspace to know where the work is, which documents govern it, and which command proves it \
done. If the task can be read in ways that lead to different work, and the files do not settle it, call ask_user.

Then reply with the order and nothing else, in this form:

---
sources: [docs/tax.md]
setup: [uv sync]
tools: [bash, read, edit]
scope: ["src/**"]
protect: ["tests/**"]
verify: ['uv run pytest tests/test_tax.py']
---
The objective: what has to be true at the end, in a sentence or two.

## Current state
## Decisions
## Constraints
## Non-goals
## Known failures
## Stop when

The runtime enforces each key. Leave out the keys and sections that you do not need. Paths are relative to /workspace.
- sources: the few existing files that are the authority for the task. They are loaded before the agent starts.
- setup: commands that install what the checks need.
- tools: the fewest that will do, of {", ".join(_TOOLS)}.
- scope: the only paths that may change.
- protect: paths that are restored before the checks run, such as the tests. Leave out any that the task has to change.
- verify: commands that fail now, and exit with 0 once the task is done. They run in /workspace.
- network: hosts that the work needs, other than package registries.
Put the user's answers under Decisions."""

_READING = [{"name": name, "enabled": True} for name in ("read", "glob", "grep")]
DEFINITION = Definition(
    "built-in planner",
    {
        "name": NAME,
        "model": None,
        "metadata": {},
        "system": _PROMPT,
        "tools": [{"type": "agent_toolset_20260401", "default_config": {"enabled": False}, "configs": _READING}],
        "context": {"tools": ["ask_user", "recall"]},
    },
)

# A fence that opens on `---`, up to the last one of its length: the order may have fences of its own.
_FENCED = re.compile(r"^(`{3,})\w*\n(?=---$)(.*?)\n\1\s*(?!.*^\1\s*$)", re.MULTILINE | re.DOTALL)
_BLOCK = re.compile(r"^---[ \t]*\n(?=\w+:)", re.MULTILINE)


def order_in(reply: str, session: Session) -> OrderFile:
    """Raises `Usage` with what the planner has to mend. A fence around the order, or words before it, do no harm."""
    if fenced := _FENCED.search(reply):
        reply = fenced[2]
    elif block := _BLOCK.search(reply):
        reply = reply[block.start() :]
    planned = file.parse(reply, "The order")
    order, needs = planned.order, planned.needs
    if needs.agent or needs.secrets or needs.memory:
        raise Usage("The order: leave out agent, secrets and memory, which are the user's to add.")
    if unknown := [name for name in order.tools or () if name not in _TOOLS]:
        raise Usage(f"The order: there is no tool {unknown[0]!r}. There are {', '.join(_TOOLS)}.")
    for source in order.sources:
        if not re.search(r"[*?\[]", source) and not _exists(session, source):
            raise Usage(f"The order: the source {source} does not exist.")
    return planned


def _exists(session: Session, path: str) -> bool:
    try:
        return bool(session.client.get(f"{session.path}/tree", {"path": f"/workspace/{path}", "limit": 1}))
    except Refused as refusal:
        if refusal.http_status != 404:
            raise
        return False
