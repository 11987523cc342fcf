"""Webhook endpoints, and the deliveries to them."""

from starlette.responses import Response

from corral.console.fields import METADATA, Field
from corral.console.resources import Resource
from corral.console.visit import Visit
from corral.domain.json import JsonObject


async def _deliveries(visit: Visit, endpoint: JsonObject) -> JsonObject:
    return {
        "found": await visit.api.get(f"/v1/webhook_endpoints/{endpoint['id']}/deliveries", page=visit.query("page"))
    }


WEBHOOKS = Resource(
    "/webhook_endpoints",
    "webhook",
    template="webhooks",
    symbol="webhooks",
    title="Webhooks",
    purpose="A webhook tells your own service, in a signed request, when something happens here.",
    headings=("Status", "Events"),
    verbs=("list", "show", "create", "edit", "delete"),
    actions={"rotate": "There is a new signing secret. For a day, deliveries are signed with the old one too."},
    name_of=lambda endpoint: endpoint["url"],
    more=_deliveries,
    secret_key="secret",
    fields=(
        Field("url", "URL", required=True, example="https://example.com/hooks/corral"),
        Field(
            "events",
            "Events",
            "lines",
            required=True,
            default="session.status_idled",
            hint="One on each line: a name such as `session.requires_action`, a family such as `session.*`, or `*`.",
        ),
        Field("description", "Description"),
        METADATA,
    ),
)

pages = WEBHOOKS.pages()


@pages.post("/{endpoint_id}/status")
async def switch(visit: Visit, endpoint_id: str) -> Response:
    endpoint = await visit.api.post(f"/v1/webhook_endpoints/{endpoint_id}", {"status": visit.text("status")})
    return visit.back(f"The webhook is {endpoint['status']}.")


@pages.post("/{endpoint_id}/deliveries/{delivery_id}/resend")
async def resend(visit: Visit, endpoint_id: str, delivery_id: str) -> Response:
    await visit.api.post(f"/v1/webhook_endpoints/{endpoint_id}/deliveries/{delivery_id}/resend")
    return visit.back("It is being sent again.")
