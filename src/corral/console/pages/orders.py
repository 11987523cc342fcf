"""Work orders, with their receipts."""

from corral.console.fields import Field
from corral.console.pages.sessions import title_from
from corral.console.resources import Resource
from corral.domain.json import JsonObject


def _name(order: JsonObject) -> str:
    return title_from(order.get("objective", "").strip().partition("\n")[0].replace("`", "")) or ""


ORDERS = Resource(
    "/work_orders",
    "work order",
    template="orders",
    symbol="orders",
    title="Work orders",
    purpose="A work order is an objective with checks that Corral runs itself. It ends with a receipt.",
    headings=("Status", "Checks", "Started"),
    verbs=("list", "show", "create"),
    name_of=_name,
    complete=lambda body: body | {"title": _name(body)},
    fields=(
        Field("objective", "Objective", "text", required=True),
        Field("agent", "Agent", "choice", among=("agents",), required=True),
        Field("environment_id", "Environment", "choice", among=("environments",), required=True),
        Field(
            "verify",
            "Checks",
            "lines",
            example="pytest",
            hint="One command on each line. The order is verified when all succeed.",
        ),
        Field("limits.usd", "Budget, in US dollars", "usd"),
        Field("setup", "Setup commands", "lines", advanced=True),
        Field("protect", "Files that are restored before the checks", "lines", advanced=True, example="tests/**"),
        Field("scope", "Files that it may change", "lines", advanced=True, example="src/**"),
        Field("vault_ids", "Vaults", "choices", among=("vaults",), advanced=True),
        Field("limits.time", "Time limit", advanced=True, example="1h30m"),
        Field("limits.attempts", "Attempts", "number", advanced=True, example="3"),
    ),
)

pages = ORDERS.pages()
