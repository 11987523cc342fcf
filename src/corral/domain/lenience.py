"""The short forms that a request may use. Each also tells the OpenAPI document what it lets through."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from corral.domain.wire import Wire


@dataclass(frozen=True)
class Shorthand:
    """As an annotation, lets `"x"` stand for `{field: "x"}`, with this `type` if one is given."""

    field: str
    type: str | None = None

    def _expanded(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {self.field: value} | ({"type": self.type} if self.type else {})

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._expanded, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        in_full = handler(schema)
        return {"anyOf": [{"type": "string"}, in_full]} if handler.mode == "validation" else in_full


class FilledIn(Wire):
    """A model with fields that a request may leave out or set to null, and that validation then fills in."""

    filled_in: ClassVar[tuple[str, ...]]

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        described = handler(schema)
        if handler.mode == "validation":
            model = handler.resolve_ref_schema(described)
            fields = model["properties"]
            for name in fields.keys() & set(cls.filled_in):
                fields[name] = {"anyOf": [fields[name], {"type": "null"}]}
            model["required"] = [name for name in model.get("required", ()) if name not in cls.filled_in]
        return described
