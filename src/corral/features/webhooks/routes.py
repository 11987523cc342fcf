from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response

from corral.api.caller import Who
from corral.api.queries import PeriodQuery, ResourceQuery, page_of
from corral.api.routing import router
from corral.domain.resources.common import Page
from corral.features.webhooks import endpoints, outbox
from corral.features.webhooks.models import (
    Delivery,
    DeliveryStatus,
    Endpoint,
    EndpointCreate,
    EndpointDeleted,
    EndpointUpdate,
    EndpointWithSecret,
    Rotation,
)
from corral.store import Tx, records

routes = router("/v1/webhook_endpoints", "Webhooks")


class DeliveryQuery(PeriodQuery):
    status: DeliveryStatus | None = None
    event_type: str | None = None


@routes.post("", response_model=EndpointWithSecret)
async def create_endpoint(who: Who, params: EndpointCreate) -> Response:
    await endpoints.check_address(who.core.network, params.url)
    return await who.commit(lambda tx: endpoints.create(tx, who.core.sealer, params))


@routes.get("", response_model=Page[Endpoint])
async def list_endpoints(who: Who, query: Annotated[ResourceQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(records.page(tx, Endpoint, query.listing())))


@routes.get("/{endpoint_id}", response_model=Endpoint)
async def get_endpoint(who: Who, endpoint_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, Endpoint, endpoint_id))


@routes.post("/{endpoint_id}", response_model=Endpoint)
async def update_endpoint(who: Who, endpoint_id: str, params: EndpointUpdate) -> Response:
    if params.url:
        await endpoints.check_address(who.core.network, params.url)
    return await who.commit(lambda tx: endpoints.update(tx, endpoint_id, params))


@routes.post("/{endpoint_id}/rotate", response_model=EndpointWithSecret)
async def rotate_secret(who: Who, endpoint_id: str, params: Rotation | None = None) -> Response:
    return await who.commit(lambda tx: endpoints.rotate(tx, who.core.sealer, endpoint_id, params or Rotation()))


@routes.delete("/{endpoint_id}", response_model=EndpointDeleted)
async def delete_endpoint(who: Who, endpoint_id: str) -> Response:
    return await who.commit(lambda tx: endpoints.delete(tx, endpoint_id))


@routes.get("/{endpoint_id}/deliveries", response_model=Page[Delivery])
async def list_deliveries(who: Who, endpoint_id: str, query: Annotated[DeliveryQuery, Query()]) -> Response:
    listing = replace(query.listing(), metadata=query.model_dump(include={"status", "event_type"}, exclude_none=True))

    def page(tx: Tx) -> Page[Delivery]:
        return page_of(records.page(tx, Delivery, listing, parent_id=records.get(tx, Endpoint, endpoint_id).id))

    return await who.show(page)


@routes.post("/{endpoint_id}/deliveries/{delivery_id}/resend", response_model=Delivery)
async def resend_delivery(who: Who, endpoint_id: str, delivery_id: str) -> Response:
    return await who.commit(lambda tx: outbox.resend(tx, endpoint_id, delivery_id))
