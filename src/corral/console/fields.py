"""The fields of forms. Each knows its place in the API's JSON, and how to go from there to text and back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from typing import Any, Literal

from corral.console.filters import pretty
from corral.domain import json
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

Kind = Literal[
    "line", "text", "lines", "json", "number", "dollars", "usd", "date", "flag", "choice", "choices", "secret", "pairs"
]
"""`dollars` is the API's money, in cents, and `usd` a plain number."""
Values = Mapping[str, str]
"""A form as text, by the names of its controls. Several ticked boxes of one name are lines."""


@dataclass(frozen=True)
class Field:
    path: str
    """Keys with dots between them."""
    label: str
    kind: Kind = "line"
    _: KW_ONLY
    hint: str = ""
    example: str = ""
    default: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    among: Sequence[str] = ()
    """Kinds of resource whose items are options too."""
    required: bool = False
    fixed: bool = False
    """It cannot be changed later."""
    advanced: bool = False
    when: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """It applies only while each of these fields has one of these values."""

    @property
    def widget(self) -> str:
        return self.kind

    def applies(self, values: Values) -> bool:
        return all(values.get(path, "") in allowed for path, allowed in self.when.items())

    def shown(self, item: JsonObject | None) -> Values:
        return {self.path: self.default if item is None else self._text(at_path(item, self.path))}

    def value(self, values: Values, item: JsonObject | None) -> Any:
        """None where it is blank."""
        text = values.get(self.path, "")
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        match self.kind:
            case "flag":
                return bool(text)
            case "pairs":
                return dict.fromkeys(at_path(item, self.path) or ()) | dict(map(self._pair, lines)) or None
            case _ if not lines:
                return None
            case "lines" | "choices":
                return lines
            case "json":
                return parsed(self.label, text)
            case "number" if not re.fullmatch(r"[0-9]{1,15}", text.strip()):
                raise Invalid(f"{self.label}: {text[:40]!r} is not a whole number.")
            case "number":
                return int(text)
            case "dollars":
                return money(self.label, text)
            case "usd":
                return int(money(self.label, text)["amount"]) / 100
            case "date":
                return f"{text.strip()}T00:00:00Z"
            case "text":
                return text.replace("\n", "\r\n") if "\r\n" in (at_path(item, self.path) or "") else text
        return text.strip()

    def _text(self, value: Any) -> str:
        if value is None or value is False or value in ([], {}):
            return ""
        match self.kind:
            case "flag":
                return "on"
            case "lines" | "choices":
                return "\n".join(value)
            case "pairs":
                return "\n".join(f"{key}={each}" for key, each in value.items())
            case "usd":
                return f"{value:.2f}"
            case "date":
                return str(value).partition("T")[0]
            case "line":
                return re.sub(r"[\r\n]+", " ", value)
            case "dollars":
                return f"{Decimal(value['amount']) / 100:.2f}"
        return pretty(value).replace("\r\n", "\n")

    def _pair(self, line: str) -> tuple[str, str]:
        key, equals, value = line.partition("=")
        if not equals:
            raise Invalid(f"{self.label}: write {line[:40]!r} as KEY=VALUE.")
        return key.strip(), value.strip()


METADATA = Field("metadata", "Metadata", "pairs", hint="One `KEY=VALUE` on each line.", advanced=True)


def at_path(item: Any, path: str) -> Any:
    for key in path.split("."):
        item = item.get(key) if isinstance(item, dict) else None
    return item


def parsed(label: str, text: str) -> Any:
    try:
        return json.parse(text)
    except Invalid as error:
        raise Invalid(f"{label}: {error.message}") from None


def precondition(text: str) -> JsonObject:
    if not isinstance(fields := parsed("precondition", text or "{}"), dict):
        raise Invalid("precondition: must be a JSON object")
    return fields


def money(label: str, dollars: str) -> JsonObject:
    if not (amount := re.fullmatch(r"\$?([0-9]{1,12}(\.[0-9]{0,2})?|\.[0-9]{1,2})", dollars.strip())):
        raise Invalid(f"{label}: write dollars and cents, such as 12.50.")
    return {"amount": str(int(Decimal(amount[1]) * 100)), "currency": "USD"}


def shown(fields: Sequence[Field], item: JsonObject | None) -> Values:
    return {name: text for each in fields for name, text in each.shown(item).items()}


def to_create(fields: Sequence[Field], values: Values) -> JsonObject:
    return _nested(fields, values, None)


def to_update(fields: Sequence[Field], values: Values, item: JsonObject) -> JsonObject:
    """Only what was changed, so that saving a form never rewrites what it shows imperfectly."""
    values = {**values, **shown([each for each in fields if each.fixed], item)}
    before = shown([each for each in fields if each.applies(values)], item)
    edited = {name.partition(".")[0] for name, text in before.items() if values.get(name, "") != text}
    body = _nested([each for each in fields if not each.fixed or each.path.endswith(".type")], values, item)
    return {key: body.get(key) for key in sorted(edited)}


def _nested(fields: Sequence[Field], values: Values, item: JsonObject | None) -> JsonObject:
    body: JsonObject = {}
    for each in fields:
        if each.applies(values) and (value := each.value(values, item)) is not None:
            *parents, key = each.path.split(".")
            place = body
            for parent in parents:
                place = place.setdefault(parent, {})
            place[key] = value
    return body
