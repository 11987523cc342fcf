"""The choice of hand. Toolsets offer a tool once for each hand, and the model sees one tool with a `hand` field."""

from collections.abc import Mapping
from dataclasses import replace

from corral.domain import hands
from corral.domain.calls import Conduct
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.domain.scope import Scope
from corral.ports import Tool


def with_choice(spec: ToolSpec, tools: Mapping[str, Tool], scope: Scope) -> ToolSpec:
    if not (names := [name for name in scope.hands if hands.on_hand(spec.name, name) in tools]):
        return spec
    field = {"type": "string", "enum": [hands.OWN, *names], "description": f"Where it runs. Default: {hands.OWN}."}
    schema = spec.input_schema
    return replace(spec, input_schema=schema | {"properties": schema["properties"] | {"hand": field}})


def prompt(scope: Scope) -> str:
    if not (scope.hands and scope.agent.toolset):
        return ""
    lines = [
        f'The shell and file tools can also run on these other hands, with "hand": NAME. Without it they run on '
        f"{hands.OWN}, as described elsewhere. Hands share no files, so carry data across in your calls."
    ]
    for name, environment in scope.hands.items():
        kind = "a machine of the user's own" if environment.is_self_hosted else "another sandbox"
        lines.append(" ".join(f"- {name}: {kind}. {environment.description or ''}".split()))
    return "\n".join(lines)


def chosen(name: str, input: JsonObject, tools: Mapping[str, Tool]) -> tuple[str | None, Conduct, str | None]:
    """The hand that a call names, if its tool has several; how the call is conducted; and why it cannot run."""
    prefix = hands.on_hand(name, "")
    if not (further := [each.removeprefix(prefix) for each in tools if each.startswith(prefix)]):
        return None, tools[name].conduct, None
    known = [hands.OWN, *further]
    if (hand := input.get("hand") or hands.OWN) in known:
        return hand, tools[hands.on_hand(name, hand)].conduct, None
    return None, tools[name].conduct, f"There is no hand named {str(hand)[:80]!r}. The hands are: {', '.join(known)}."
