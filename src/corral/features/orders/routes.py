from typing import Annotated, Self

from fastapi import Query, Response
from pydantic import Field, model_validator

from corral.api.caller import Who, json_response
from corral.api.queries import PeriodQuery, page_of
from corral.api.routing import router
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.common import Id, Metadata, Page
from corral.domain.resources.orders import Order, StoredOrder, WorkOrder
from corral.domain.resources.session_params import AgentChoice, HandoffParams, SessionCreate
from corral.domain.resources.session_resources import ResourceParams
from corral.domain.resources.sessions import Title
from corral.features.orders import drafts, receipts
from corral.features.orders.drafts import Draft, DraftParams
from corral.operations import budgets, orders, sessions
from corral.store import Tx, append, records
from corral.store import sessions as rows

routes = router("/v1/work_orders", "Work orders")


class OrderCreate(Order):
    """It takes an idle session, or the fields with which to make one."""

    session_id: Id | None = None
    agent: AgentChoice | None = None
    environment_id: Id | None = None
    directory_id: Id | None = None
    resources: Annotated[list[ResourceParams], Field(max_length=1000)] = Field(default_factory=list)
    vault_ids: Annotated[list[Id], Field(max_length=50)] = Field(default_factory=list)
    title: Title | None = None
    metadata: Metadata = Field(default_factory=dict)
    dry_run: bool = Field(False, description="Assembles the session's context, and then ends. No command runs.")

    @model_validator(mode="after")
    def _names_one_session(self) -> Self:
        if self.session_id is None and not (self.agent and self.environment_id):
            raise ValueError("give agent and environment_id, or session_id")
        if self.session_id is not None and (extra := [name for name, value in self.for_session().items() if value]):
            raise ValueError(f"{extra[0]} is for a new session, so it cannot go with session_id")
        return self

    def for_session(self) -> dict[str, object]:
        return {name: value for name, value in self if name in SessionCreate.model_fields}


class OrderQuery(PeriodQuery):
    session_id: str | None = None


@routes.post("", response_model=WorkOrder)
async def create_work_order(who: Who, params: OrderCreate) -> Response:
    order = Order.model_construct(**{name: getattr(params, name) for name in Order.model_fields})

    def agent(tx: Tx) -> SessionAgent:
        if params.agent:
            return sessions.chosen_agent(tx, who.core.models, params.agent)
        return rows.get(tx, params.session_id or "").setup.agent

    def start(tx: Tx) -> WorkOrder:
        if (session_id := params.session_id) is None:
            new = SessionCreate.model_validate(params.for_session())
            session_id = sessions.create(tx, who.core.models, who.core.sealer, new, ()).id
        return receipts.summary(orders.progress(tx, orders.start(tx, session_id, order, dry_run=params.dry_run)))

    if order.limits.usd:
        await budgets.require_prices(who.core.models, (await who.read(agent)).models)
    return await who.commit(start)


@routes.get("", response_model=Page[WorkOrder])
async def list_work_orders(who: Who, query: Annotated[OrderQuery, Query()]) -> Response:
    def page(tx: Tx) -> Page[WorkOrder]:
        found = records.page(tx, StoredOrder, query.listing(), parent_id=query.session_id)
        return page_of(found.map(lambda stored: receipts.summary(orders.progress(tx, stored))))

    return await who.show(page)


@routes.get("/{order_id}", response_model=WorkOrder)
async def get_work_order(who: Who, order_id: str) -> Response:
    progress = await who.read(lambda tx: orders.progress(tx, records.get(tx, StoredOrder, order_id)))
    shown = receipts.summary(progress)
    if shown.status not in ("running", "needs_input"):
        shown = shown.model_copy(update={"receipt": await receipts.receipt(who, progress)})
    return json_response(shown.model_dump_json().encode())


@routes.post("/drafts", response_model=Draft)
async def draft_work_order(who: Who, params: DraftParams) -> Response:
    """What a handoff would tell a fresh session, as an order. Nothing is started."""
    if repeat := await who.repeated():
        return repeat
    await who.require_funds()
    handoff = HandoffParams(goal=params.goal, before_event_id=params.before_event_id)
    _, events = await who.core.branches.prepare_handoff(who.workspace_id, params.session_id, handoff)

    def write(tx: Tx) -> Draft:
        order_id = rows.get(tx, params.session_id).setup.work_order_id
        draft, bill = drafts.draft(events, records.get(tx, StoredOrder, order_id).order if order_id else None)
        append.announce(tx, params.session_id, [bill])
        return draft

    return await who.commit(write)
