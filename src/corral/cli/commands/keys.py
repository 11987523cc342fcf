from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.text import Text

from corral.cli import output, units
from corral.cli.display import layout
from corral.cli.failure import Usage
from corral.cli.moments import moment
from corral.cli.option_groups import grouped
from corral.cli.options import Config, Data, Json
from corral.cli.resources import keyholders
from corral.cli.text import one_line, short_id
from corral.domain.resources.keys import Key, KeyParams
from corral.domain.wire import explain

keys = typer.Typer()

_HEADINGS = ("KEY", "NAME", "ROLE", "STATUS", "THIS MONTH", "EXPIRES", "LAST USED")

_OPTION_OF = {
    "name": "--name",
    "role": "--role",
    "expires_at": "--expires",
    "monthly_cap_usd": "--cap",
    "requests_per_minute": "--rate",
}

Wanted = Annotated[str, typer.Argument(metavar="KEY", help="A key's name, or the start of its id.")]


@dataclass(frozen=True)
class Place:
    """Where the keys are."""

    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="Of the data folder. Default: default.")] = None
    data: Data = None
    config: Config = None

    def holder(self) -> keyholders.Keyholder:
        return keyholders.choose(self.data, self.config, self.workspace)


@dataclass(frozen=True)
class Terms:
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Whose it is, or what it is for.")] = None
    role: Annotated[
        str | None, typer.Option("--role", metavar="ROLE", help="admin, member (the default) or read-only.")
    ] = None
    expires: Annotated[str | None, typer.Option(metavar="WHEN", help="As 90d or 2030-01-31, or `none`.")] = None
    cap: Annotated[
        str | None, typer.Option(metavar="USD", help="What its sessions may spend in a month, or `none`.")
    ] = None
    rate: Annotated[str | None, typer.Option(metavar="N", help="Requests a minute, or `none`.")] = None

    def params(self) -> KeyParams:
        """Only what was given, so that an update leaves the rest."""
        fields: dict[str, Any] = {}
        if self.name is not None:
            fields["name"] = self.name
        if self.role is not None:
            fields["role"] = self.role.lower().replace("-", "_").replace("readonly", "read_only")
        if self.expires is not None:
            fields["expires_at"] = None if _is_none(self.expires) else moment("--expires", self.expires, ahead=True)
        if self.cap is not None:
            fields["monthly_cap_usd"] = _limit("--cap", self.cap.removeprefix("$"), float)
        if self.rate is not None:
            fields["requests_per_minute"] = _limit("--rate", self.rate, int)
        try:
            return KeyParams(**fields)
        except ValidationError as error:
            by_option = ({**each, "loc": [_OPTION_OF[str(each["loc"][0])]]} for each in error.errors())
            raise Usage(explain(by_option)) from None


@keys.command()
@grouped
def create(terms: Terms, place: Place, as_json: Json = False) -> None:
    """Make an API key and print it. It cannot be shown again. A workspace that is new is made too."""
    params = terms.params()
    made = place.holder().create(params)
    where = {"workspace": place.workspace} if place.workspace else {}
    output.answer(made.model_dump(mode="json") | where, made.key, as_json=as_json)


@keys.command()
@grouped
def ls(
    place: Place,
    everything: Annotated[bool, typer.Option("--all", "-a", help="List revoked keys too.")] = False,
    as_json: Json = False,
) -> None:
    """List the keys, and what each has spent this month."""
    found = [key for key in place.holder().all() if everything or not key.revoked_at]
    shown = [key.model_dump(mode="json") for key in found]
    none = "There are no keys. `corral keys create --name NAME` makes one."
    layout.print_list(shown, _HEADINGS, map(_row, found), if_none=none, as_json=as_json)


@keys.command()
@grouped
def update(wanted: Wanted, terms: Terms, place: Place, as_json: Json = False) -> None:
    """Change a key. Raising its cap lets the sessions that the cap has stopped go on."""
    params = terms.params()
    if not params.model_fields_set:
        raise Usage("Say what to change, with --name, --role, --expires, --cap or --rate.")
    holder = place.holder()
    key = holder.update(keyholders.find(holder, wanted).id, params)
    if as_json:
        output.print_json(key.model_dump(mode="json"))
    else:
        layout.print_table(_HEADINGS, [_row(key)])


@keys.command()
@grouped
def revoke(wanted: Wanted, place: Place, as_json: Json = False) -> None:
    """End a key for good. Its sessions and schedules go on, unless you also set its cap to 0."""
    holder = place.holder()
    key = holder.revoke(keyholders.find(holder, wanted).id)
    output.note(f"Revoked {key.name or key.id}.")
    output.answer(key.model_dump(mode="json"), "", as_json=as_json)


def _is_none(text: str) -> bool:
    return text.lower() in ("none", "never")


def _limit(option: str, text: str, number: Callable[[str], float]) -> float | None:
    try:
        return None if _is_none(text) else number(text)
    except ValueError:
        raise Usage(f"{option}: give a number, or `none`.") from None


def _row(key: Key) -> list[Text]:
    cap = key.monthly_cap_usd
    spent = units.dollars(key.spent_usd) + ("" if cap is None else f" of {units.dollars(cap)}")
    return [
        Text(short_id(key.id)),
        Text(one_line(key.name or "-", 40), "bold"),
        Text(key.role.replace("_", "-")),
        Text(key.status, "green" if key.status == "active" else "red"),
        Text(spent, "red" if cap is not None and key.spent_usd >= cap else ""),
        Text(f"{key.expires_at:%Y-%m-%d}" if key.expires_at else "never"),
        Text(units.age(key.last_used_at.isoformat()) if key.last_used_at else "never"),
    ]
