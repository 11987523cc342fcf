"""An order kept as a file: its rules as front matter, and its objective as the body."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import Field, StringConstraints, ValidationError

from corral.cli import front_matter, places
from corral.cli.failure import Usage
from corral.cli.front_matter import Document
from corral.cli.launch import Launch
from corral.cli.resources.memory import STORES
from corral.cli.resources.secrets import stored as stored_secrets
from corral.cli.sessions import Session
from corral.domain.json import JsonObject
from corral.domain.resources.common import Name
from corral.domain.resources.hosts import HostPattern
from corral.domain.resources.orders import Limits, Order
from corral.domain.wire import Wire, explain

KEYS = (
    *("agent", "inputs", "sources", "setup", "tools", "network", "secrets", "memory"),
    *("scope", "protect", "verify", "limits", "on_ask"),
)

_COMMANDS = ("setup", "verify")
_NAMES = ("sources", "tools", "network", "secrets", "memory", "scope", "protect")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*\})")  # As in the glob *.{js,ts}.


class Needs(Wire):
    """The keys that shape the session."""

    agent: Name | None = None
    network: list[HostPattern] = Field(default_factory=list)
    secrets: list[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,254}$")]] = Field(
        default_factory=list
    )
    memory: list[Name] = Field(default_factory=list)

    @classmethod
    def of(cls, session: Session) -> Self:
        """What a session was given."""
        client, record = session.client, session.record
        networking = client.get(f"/v1/environments/{record['environment_id']}")["config"].get("networking", {})
        stores = [each["memory_store_id"] for each in record["resources"] if each["type"] == "memory_store"]
        agent = client.get(f"/v1/agents/{record['agent']['id']}")
        return cls(
            agent=None if agent["metadata"].get("corral.source", "").startswith("built-in") else agent["name"],
            network=networking.get("allowed_hosts", []),
            secrets=[secret.name for secret in stored_secrets(client) if secret.vault_id in record["vault_ids"]],
            memory=[client.get(f"{STORES}/{store}")["name"] for store in stores],
        )


class OrderFile(Wire):
    order: Order
    needs: Needs = Needs()
    path: Path | None = None

    def launch(self, flags: Launch) -> Launch:
        """Flags add to the order's lists, and --agent replaces its agent."""
        return replace(
            flags,
            agent=flags.agent or self.needs.agent,
            allow=[*self.needs.network, *(flags.allow or ())],
            secrets=[*self.needs.secrets, *(flags.secrets or ())],
            memory=[*self.needs.memory, *(flags.memory or ())],
        )

    def text(self) -> str:
        fields = self.needs.model_dump(exclude_defaults=True) | self.order.model_dump(exclude_defaults=True)
        if seconds := self.order.limits.time:
            fields["limits"]["time"] = _spelled(seconds)
        block = {key: fields[key] for key in KEYS if key in fields}
        rules = yaml.safe_dump(block, sort_keys=False, allow_unicode=True, width=2**16) if block else ""
        return f"---\n{rules}---\n{self.order.objective}\n"


def read(path: Path, settings: Sequence[str] = (), checks: Sequence[str] = ()) -> OrderFile:
    """`settings` and `checks` are the values of --set and --verify."""
    path = path if path.is_file() else places.of_project("orders", str(path)) or path
    return parse(front_matter.text_of(path), str(path), settings, checks).model_copy(update={"path": path})


def parse(text: str, name: str, settings: Sequence[str] = (), checks: Sequence[str] = ()) -> OrderFile:
    document = front_matter.parse(text, name, KEYS, literal=True)
    document.require_known(Limits.model_fields, within="limits")
    if not document.body:
        raise Usage(f"{name} has no objective. Write it under the front matter.")
    fields = {key: _listed(key, value) for key, value in document.fields.items() if value is not None}
    if isinstance(limits := fields.get("limits"), dict):
        fields["limits"] = {key: value for key, value in limits.items() if value is not None}
    if isinstance(inputs := fields.get("inputs", {}), dict):
        fields["inputs"] = _inputs(document, inputs, _settings(settings))
    return _validated(document, fields, checks)


def of_prompt(prompt: str, settings: Sequence[str], checks: Sequence[str]) -> OrderFile:
    return _validated(Document("--set", {}, prompt), {"inputs": _settings(settings)}, checks)


def save(order: OrderFile, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(order.text(), encoding="utf-8")


def require_free(path: Path, *, force: bool) -> None:
    """Asked before a model is paid to write what goes there."""
    if path.is_dir():
        raise Usage(f"-o {path}: it is a folder. Name a file, such as {path / 'task.md'}.")
    if path.exists() and not force:
        raise Usage(f"-o {path}: it exists. Name another file, or add --force.")
    if not (folder := next(each for each in path.absolute().parents if each.exists())).is_dir():
        raise Usage(f"-o {path}: {folder} is not a folder.")


def _spelled(seconds: float) -> str:
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds % size == 0:
            return f"{seconds / size:.12g}{unit}"
    return f"{seconds:.12g}s"


def _listed(key: str, value: Any) -> Any:
    """One item needs no brackets."""
    if isinstance(value, str) and key in _NAMES:
        return [each.strip() for each in _COMMA_OUTSIDE_BRACES.split(value)]
    return [value] if isinstance(value, str) and key in _COMMANDS else value


def _settings(settings: Sequence[str]) -> dict[str, str]:
    if malformed := [setting for setting in settings if "=" not in setting]:
        raise Usage(f"--set takes KEY=VALUE, and {malformed[0]!r} has no `=`.")
    return dict(setting.split("=", 1) for setting in settings)


def _inputs(document: Document, declared: JsonObject, given: dict[str, str]) -> JsonObject:
    for key in given:
        if key not in declared:
            advice = front_matter.suggestion(key, list(map(str, declared))) if declared else "It has no inputs."
            raise Usage(f"--set {key}: {document.name} has no such input. {advice}")
    if unset := [key for key, value in (declared | given).items() if value is None]:
        raise document.error(["inputs", unset[0]], f"the input {unset[0]} has no value. Add `--set {unset[0]}=VALUE`.")
    return declared | given


def _validated(document: Document, fields: JsonObject, checks: Sequence[str]) -> OrderFile:
    if not all(check.strip() for check in checks):
        raise Usage("--verify takes a command, and one is empty.")
    needs = {key: value for key, value in fields.items() if key in Needs.model_fields}
    rules = {key: value for key, value in fields.items() if key not in needs} | {"objective": document.body}
    if isinstance(own := rules.get("verify", []), list):
        rules["verify"] = [*own, *checks]
    try:
        return OrderFile(order=Order.model_validate(rules, strict=False), needs=Needs.model_validate(needs))
    except ValidationError as error:
        problem = error.errors()[0]
        misread = problem["type"] == "string_type" and isinstance(problem["input"], dict | list)
        advice = " Put it in quotes: YAML takes `: ` and brackets for its own." if misread else ""
        raise document.error(problem["loc"], f"{explain([problem]).rstrip('.')}.{advice}") from None
