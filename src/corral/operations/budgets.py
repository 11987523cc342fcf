"""Setting and changing a session's budget. The brain keeps to it, by asking before each model request."""

from collections.abc import Iterable

from corral.domain.errors import Invalid
from corral.domain.resources.agents import ModelConfig
from corral.domain.resources.sessions import Budget
from corral.models import Models
from corral.store import Tx, inbox, sessions, threads
from corral.store.sessions import SessionRow


async def require_prices(models: Models, used: Iterable[ModelConfig]) -> None:
    for model_id in dict.fromkeys(config.id for config in used):
        if await models.lacks_price(model_id):
            raise _unpriced(model_id)


def check_change(session: SessionRow, new: Budget | None) -> None:
    old, spent = session.setup.budget, session.standing
    if new is None or new == old:
        return
    if old is None:
        raise _refusal("budget_create_only", "a budget can be set only when a session is created")
    if spent.unpriced:
        raise _unpriced(spent.unpriced)
    if spent.has_spent(new.cents):
        raise _refusal("budget_not_raised", f"it must be more than the ${spent.cost_usd:.4f} already spent")


def resume(tx: Tx, session_id: str) -> None:
    """Wakes the threads that a budget may be holding up."""
    for thread in threads.living(tx, session_id):
        if thread.standing.pause:
            inbox.wake(tx, session_id, thread.id)
        if thread.standing.pause == "budget_reached":
            sessions.change(tx, session_id, status="running")


def _unpriced(model_id: str) -> Invalid:
    remedy = "Give it one in corral.toml, which may be zero, or do without a budget or cap"
    return _refusal("model_not_budgetable", f"{model_id} has no price. {remedy}")


def _refusal(code: str, reason: str) -> Invalid:
    return Invalid(f"budget: {reason} ({code}).", code=code)
