"""Starts a deployment's session in the way that a client would, so that it gets the same checks and mounts."""

from collections.abc import Callable

from corral.api.core import Core
from corral.domain.errors import Invalid
from corral.domain.resources.session_params import SessionCreate
from corral.features.deployments import tokens
from corral.features.deployments.models import DeploymentCreate
from corral.operations import sessions
from corral.operations.intake import take_in
from corral.store import Tx
from corral.store import sessions as rows

Launch = Callable[[Tx], str]
"""Returns the session's id."""

_COPIED = ("agent", "environment_id", "vault_ids", "budget", "async_tools")


async def prepare(core: Core, workspace_id: str, plan: DeploymentCreate, deployment_id: str | None = None) -> Launch:
    """Does the part that needs I/O. Files and URLs in the events are read anew for each run."""
    if not plan.initial_events:
        raise Invalid("initial_events: a deployment needs at least one")
    events = await take_in(core.sources, workspace_id, plan.initial_events)

    def launch(tx: Tx) -> str:
        resources = tokens.put_back(tx, core.sealer, deployment_id, plan.resources) if deployment_id else plan.resources
        params = SessionCreate(title=plan.name, resources=resources, **{name: getattr(plan, name) for name in _COPIED})
        session = sessions.create(tx, core.models, core.sealer, params, events)
        rows.replace_setup(tx, session.id, session.setup.model_copy(update={"deployment_id": deployment_id}))
        return session.id

    return launch


def rehearse(tx: Tx, launch: Launch) -> None:
    """What would fail every run is better refused now, while someone is looking."""
    with tx.attempt(keep=False):
        launch(tx)
