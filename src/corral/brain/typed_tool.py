"""A tool of Corral's own, whose input is a model and whose calls stock clients do not see."""

import copy
from abc import abstractmethod
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

from pydantic import ValidationError

from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import Invalid
from corral.domain.events.calls import ContextToolUse, Use
from corral.domain.messages import ToolSpec
from corral.domain.profile import Profile
from corral.domain.wire import Wire, explain
from corral.ports import Call, Outcome, Tool

W = TypeVar("W", bound=Wire)


class TypedTool(Tool):
    name: ClassVar[str]
    summary: ClassVar[str]
    details: ClassVar[str] = ""
    """Left out for a small model."""
    shape: ClassVar[type[Wire]]
    conduct = Conduct(recovery=Recovery.REPEATABLE)

    def for_model(self, profile: Profile) -> Self:
        tool = copy.copy(self)
        tool.spec = _spec(self.name, self.summary, self.details, self.shape, profile.short_prompt)
        return tool

    def use(self, **fields: Any) -> Use:
        return ContextToolUse(name=self.name, **fields)

    @abstractmethod
    async def run(self, call: Call) -> Outcome: ...


def arguments(call: Call, shape: type[W]) -> W:
    """A null stands for a field that is left out, as some models must send them all."""
    try:
        return shape.model_validate({name: value for name, value in call.input.items() if value is not None})
    except ValidationError as error:
        raise Invalid(
            f"Invalid input: {explain(error.errors())}. The fields are: {', '.join(shape.model_fields)}."
        ) from None


@cache
def _spec(name: str, summary: str, details: str, shape: type[Wire], brief: bool) -> ToolSpec:
    schema = shape.model_json_schema()
    noise = {"title", "default", "additionalProperties", *(["description"] if brief else ())}
    definitions = schema.pop("$defs", {})
    schema.pop("description", None)

    def plain(node: Any, *, names: bool = False) -> Any:
        """Every token of a schema is paid for in every request."""
        if isinstance(node, list):
            return [plain(each) for each in node]
        if not isinstance(node, dict):
            return node
        if (options := node.get("anyOf")) and len(options) == 2 and options[1] == {"type": "null"}:
            return plain(options[0] | {key: value for key, value in node.items() if key != "anyOf"})
        if "$ref" in node:
            return plain(definitions[node["$ref"].rpartition("/")[2]])
        return {
            key: plain(value, names=key == "properties") for key, value in node.items() if names or key not in noise
        }

    return ToolSpec(name, summary if brief else f"{summary} {details}".strip(), plain(schema))
