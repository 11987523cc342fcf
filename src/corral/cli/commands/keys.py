from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.text import Text

from corral.cli import output, units
from corral.cli.display import drawing
from corral.cli.failure import Usage
from corral.cli.moments import moment
from corral.cli.options import Config, Data, Json
from corral.cli.resources import keyholders
from corral.cli.text import one_line
from corral.domain.resources.keys import Key, KeyParams
from corral.domain.wire import explain

keys = typer.Typer()

_HEADINGS = ("KEY", "NAME", "ROLE", "STATUS", "THIS MONTH", "EXPIRES", "LAST USED")

Wanted = Annotated[str, typer.Argument(metavar="KEY", help="A key's name, or the start of its id.")]
Workspace = Annotated[str | None, typer.Option(metavar="NAME", help="Of the data folder. Default: default.")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="Whose it is, or what it is for.")]
Role = Annotated[str | None, typer.Option("--role", metavar="ROLE", help="admin, member (the default) or read-only.")]
Expires = Annotated[str | None, typer.Option(metavar="WHEN", help="As 90d or 2030-01-31, or `none`.")]
Cap = Annotated[str | None, typer.Option(metavar="USD", help="What its sessions may spend in a month, or `none`.")]
Rate = Annotated[str | None, typer.Option(metavar="N", help="Requests a minute, or `none`.")]


@keys.command()
def create(
    name: Name = None,
    role: Role = None,
    expires: Expires = None,
    cap: Cap = None,
    rate: Rate = None,
    workspace: Workspace = None,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Make an API key and print it. It cannot be shown again. A workspace that is new is made too."""
    params = _params(name, role, expires, cap, rate)
    made = keyholders.choose(data, config, workspace).create(params)
    where = {"workspace": workspace} if workspace else {}
    output.answer(made.model_dump(mode="json") | where, made.key, as_json=as_json)


@keys.command()
def ls(
    everything: Annotated[bool, typer.Option("--all", "-a", help="List revoked keys too.")] = False,
    workspace: Workspace = None,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """List the keys, and what each has spent this month."""
    found = [key for key in keyholders.choose(data, config, workspace).all() if everything or not key.revoked_at]
    if as_json:
        output.print_json([key.model_dump(mode="json") for key in found])
    elif found:
        _print(found)
    else:
        output.note("There are no keys. `corral keys create --name NAME` makes one.")


@keys.command()
def update(
    wanted: Wanted,
    name: Name = None,
    role: Role = None,
    expires: Expires = None,
    cap: Cap = None,
    rate: Rate = None,
    workspace: Workspace = None,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Change a key. Raising its cap lets the sessions that the cap has stopped go on."""
    params = _params(name, role, expires, cap, rate)
    if not params.model_fields_set:
        raise Usage("Say what to change, with --name, --role, --expires, --cap or --rate.")
    holder = keyholders.choose(data, config, workspace)
    key = holder.update(keyholders.find(holder, wanted).id, params)
    if as_json:
        output.print_json(key.model_dump(mode="json"))
    else:
        _print([key])


@keys.command()
def revoke(
    wanted: Wanted, workspace: Workspace = None, data: Data = None, config: Config = None, as_json: Json = False
) -> None:
    """End a key for good. Its sessions and schedules go on, unless you also set its cap to 0."""
    holder = keyholders.choose(data, config, workspace)
    key = holder.revoke(keyholders.find(holder, wanted).id)
    output.note(f"Revoked {key.name or key.id}.")
    output.answer(key.model_dump(mode="json"), "", as_json=as_json)


def _params(name: str | None, role: str | None, expires: str | None, cap: str | None, rate: str | None) -> KeyParams:
    fields: dict[str, Any] = {} if name is None else {"name": name}
    options: list[tuple[str, str, str | None, Callable[[str], object]]] = [
        ("--role", "role", role, lambda text: text.lower().replace("-", "_").replace("readonly", "read_only")),
        ("--expires", "expires_at", expires, lambda text: moment("--expires", text, ahead=True)),
        ("--cap", "monthly_cap_usd", cap, lambda text: float(text.removeprefix("$"))),
        ("--rate", "requests_per_minute", rate, int),
    ]
    for option, field, text, read in options:
        try:
            if text is not None:
                fields[field] = None if text.lower() in ("none", "never") else read(text)
        except ValueError:
            raise Usage(f"{option}: give a number, or `none`.") from None
    try:
        return KeyParams(**fields)
    except ValidationError as error:
        option_of = {field: option for option, field, *_ in options} | {"name": "--name"}
        raise Usage(explain({**each, "loc": [option_of[str(each["loc"][0])]]} for each in error.errors())) from None


def _print(found: list[Key]) -> None:
    console = drawing.open_console(stderr=False)
    for line in drawing.columns([[Text(heading, "dim") for heading in _HEADINGS], *map(_row, found)]):
        console.print(line, no_wrap=True, overflow="ellipsis")


def _row(key: Key) -> list[Text]:
    cap = key.monthly_cap_usd
    spent = units.dollars(key.spent_usd) + ("" if cap is None else f" of {units.dollars(cap)}")
    return [
        Text(key.id.removeprefix("apikey_")[:8]),
        Text(one_line(key.name or "-", 40), "bold"),
        Text(key.role.replace("_", "-")),
        Text(key.status, "green" if key.status == "active" else "red"),
        Text(spent, "red" if cap is not None and key.spent_usd >= cap else ""),
        Text(f"{key.expires_at:%Y-%m-%d}" if key.expires_at else "never"),
        Text(units.age((datetime.now(UTC) - key.last_used_at).total_seconds()) if key.last_used_at else "never"),
    ]
