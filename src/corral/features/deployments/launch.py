"""Starts a deployment's session in the way that a client would, so that it gets the same checks and mounts."""

from collections.abc import Callable

from corral.api.core import Core
from corral.domain.errors import Invalid
from corral.domain.resources.orders import Order
from corral.domain.resources.session_params import SessionCreate
from corral.features.deployments import tokens
from corral.features.deployments.models import DeploymentCreate
from corral.features.deployments.stored import Stored
from corral.operations import budgets, orders, sessions
from corral.operations.intake import take_in
from corral.store import Tx, records
from corral.store import sessions as rows

Launch = Callable[[Tx], str]
"""Returns the session's id."""

_COPIED = ("metadata", "environment_id", "vault_ids", "budget", "async_tools", "directory_id")


async def prepare(core: Core, workspace_id: str, plan: DeploymentCreate, deployment_id: str | None = None) -> Launch:
    """Does the part that needs I/O. Files and URLs in the events are read anew for each run."""
    if bool(plan.initial_events) == bool(plan.order):
        raise Invalid("initial_events: a deployment needs either at least one, or else an order")
    events = await take_in(core.sources, workspace_id, plan.initial_events)
    fields = {name: getattr(plan, name) for name in _COPIED} | {"title": plan.name, "agent": plan.agent}
    if plan.model:
        fields["agent"] = plan.agent.model_dump() | {"type": "agent_with_overrides", "model": plan.model}
    if plan.budget or (plan.order and plan.order.limits.usd):
        choice = SessionCreate(**fields).agent
        agent = await core.store.read(workspace_id, lambda tx: sessions.chosen_agent(tx, core.models, choice))
        await budgets.require_prices(core.models, agent.models)

    def launch(tx: Tx) -> str:
        if deployment_id:
            records.act_for_creator(tx, Stored.kind, deployment_id)
        resources = tokens.put_back(tx, core.sealer, deployment_id, plan.resources) if deployment_id else plan.resources
        session = sessions.create(tx, core.models, core.sealer, SessionCreate(**fields, resources=resources), events)
        rows.replace_setup(tx, session.id, session.setup.model_copy(update={"deployment_id": deployment_id}))
        if plan.order:
            orders.start(tx, session.id, _unattended(tx, core, plan.order))
        return session.id

    return launch


def rehearse(tx: Tx, launch: Launch) -> None:
    """What would fail every run is better refused now, while someone is looking."""
    with tx.attempt(keep=False):
        launch(tx)


def _unattended(tx: Tx, core: Core, order: Order) -> Order:
    """Nobody watches a run, so it may wait for a person only if one will be told."""
    waits = order.on_ask == "wait" and core.store.is_heard(tx, "corral.order_needs_input")
    return order if waits else order.model_copy(update={"on_ask": "fail"})
