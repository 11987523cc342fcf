"""API keys."""

from corral.console.fields import Field
from corral.console.resources import Resource

_ROLES = {
    "member": "Member: runs and changes everything but keys",
    "read_only": "Read-only: sees, and changes nothing",
    "admin": "Admin: manages keys too",
}

KEYS = Resource(
    "/keys",
    "key",
    template="keys",
    symbol="keys",
    title="Keys",
    purpose="Give each person and program a key of its own, with a role and a monthly cap.",
    headings=("Role", "This month", "Last used"),
    verbs=("list", "show", "create", "edit"),
    actions={"revoke": "The key is revoked."},
    retired="revoked",
    name_of=lambda key: key["name"] or key["hint"],
    secret_key="key",
    fields=(
        Field("name", "Name", required=True, example="ci"),
        Field("role", "Role", "choice", options=_ROLES),
        Field("monthly_cap_usd", "Monthly cap, in US dollars", "usd"),
        Field("expires_at", "Expires", "date", hint="At the start of that day, in UTC."),
        Field("requests_per_minute", "Requests a minute", "number", advanced=True),
    ),
)

pages = KEYS.pages()
