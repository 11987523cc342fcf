"""Skipping a run while the one before it is still going."""

from corral.domain.resources.orders import StoredOrder
from corral.domain.resources.sessions import RequiresAction
from corral.features.deployments.models import RunError
from corral.features.deployments.stored import Stored
from corral.operations import orders
from corral.store import Tx, records, sessions
from corral.store.paging import Listing
from corral.store.sessions import SessionRow


def objection(tx: Tx, deployment: Stored) -> RunError | None:
    """The error's type is the API's one for a run that is given up while its schedule goes on."""
    if (deployment.plan.overlap or ("skip" if deployment.plan.order else "allow")) == "skip":
        for last in sessions.page(tx, Listing(1), sessions.Filter(deployment_id=deployment.id)).items:
            if doing := _doing(tx, last):
                return RunError(type="session_rate_limited_error", message=f"Skipped: session {last.id} {doing}.")
    return None


def _doing(tx: Tx, session: SessionRow) -> str | None:
    if session.status != "idle":
        return "is still running"
    if order_id := session.setup.work_order_id:
        waits = orders.progress(tx, records.get(tx, StoredOrder, order_id)).status == "needs_input"
    else:
        waits = isinstance(session.standing.stop_reason, RequiresAction)
    return "still waits for an answer" if waits else None
