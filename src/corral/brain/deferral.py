"""Keeps large sets of tools out of the context until the model looks for them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from corral.brain.pictures import Picture
from corral.context import tokens
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.events.calls import ContextToolUse, Use
from corral.domain.messages import ToolSpec
from corral.ports import Call, Outcome, Tool

MOST_SCHEMA_TOKENS = 8000
MOST_FOUND = 5
NAMES_TOKENS = 400

_LANE = "find_tools"
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_]+?(?=[A-Z][a-z]|[\W_]|$)")


def deferred(tools: Sequence[Tool], picture: Picture) -> list[Tool]:
    """The tools to show. Those that have been found come last, in the order in which each was first found."""
    waiting = {tool.spec.name: tool for tool in tools if tool.deferrable}
    if not waiting or sum(tokens.of_tool(tool.spec) for tool in tools) <= MOST_SCHEMA_TOKENS:
        return list(tools)
    clocks, called = picture.transcript.clocks, picture.transcript.ledger.tools_used
    # A collection breaks the cached prefix anyway, so that is when unused tools go, but for the very newest.
    found = {
        waiting[name]: step
        for name, step in picture.state.memos.get(_LANE, {}).items()
        if name in waiting and (step >= clocks.collected or called.get(name, 0) > clocks.collected_before)
    }
    finder = FindTools([tool.spec for tool in waiting.values()], clocks.now + 1)
    return [*(tool for tool in tools if not tool.deferrable), finder, *_loaded(found)]


def _loaded(found: dict[Tool, int]) -> list[Tool]:
    """Takes the number of the step that last found each. Old finds give way, or they would fill the view for good."""
    size, newest = sum(tokens.of_tool(tool.spec) for tool in found), max(found.values(), default=0)
    for tool, step in sorted(found.items(), key=lambda item: item[1]):
        if size > MOST_SCHEMA_TOKENS and step < newest:
            size -= tokens.of_tool(tool.spec)
            del found[tool]
    return list(found)


class FindTools(Tool):
    conduct = Conduct(recovery=Recovery.REPEATABLE, lane=_LANE)

    def __init__(self, specs: Sequence[ToolSpec], step: int) -> None:
        self._specs, self._step = specs, step
        servers = Counter(spec.name.partition("__")[0] for spec in specs)
        sources = ", ".join(f"{count} from {server}" for server, count in servers.items())
        description = f"Finds and loads more tools ({sources}). Say what you need to do, or give a tool's name."
        schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        self.spec = ToolSpec("find_tools", description, schema)

    def use(self, **fields: Any) -> Use:
        return ContextToolUse(name=self.spec.name, **fields)

    async def run(self, call: Call) -> Outcome:
        if not isinstance(query := call.input.get("query"), str):
            return Outcome.error("Invalid input: query must be a string.")
        if not (found := self._best(query)):
            names = tokens.head(", ".join(spec.name for spec in self._specs), NAMES_TOKENS)
            return Outcome.text(f"No tool matches. Try other words, or one of these names: {names}")
        lines = [f"{spec.name}: {tokens.head(spec.description, 40)}" for spec in found]
        text = "\n".join(["You can now call these tools:", *lines])
        return Outcome([TextBlock(text=text)], memo={spec.name: self._step for spec in found})

    def _best(self, query: str) -> list[ToolSpec]:
        """A word counts for more the fewer tools have it, and double in a name."""
        wanted, named = _words(query), set(re.findall(r"[\w.-]+", query))
        matches = [(_words(spec.name) & wanted, _words(spec.description) & wanted) for spec in self._specs]
        spread = Counter(word for name, description in matches for word in name | description)
        weight = {word: math.log(1 + len(self._specs) / count) for word, count in spread.items()}
        scores = [sum(weight[word] for word in (*name, *name, *description)) for name, description in matches]
        ranked = sorted(zip(scores, self._specs, strict=True), key=lambda pair: -pair[0])
        close = [spec for score, spec in ranked if score and score * 3 >= ranked[0][0]]
        return ([spec for spec in self._specs if spec.name in named] or close)[:MOST_FOUND]


def _words(text: str) -> set[str]:
    """A plural counts as its singular."""
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}
