"""Changing a key, and with it the cap on what its sessions may spend in a month."""

from corral.domain.resources.keys import Key, KeyParams
from corral.operations import budgets
from corral.store import Tx, keys, sessions, spending


def update_key(tx: Tx, key_id: str, params: KeyParams) -> Key:
    if "monthly_cap_usd" not in params.model_fields_set:
        return keys.change(tx, key_id, params)
    spending.settle(tx)
    key = keys.change(tx, key_id, params)
    if key.monthly_cap_usd is None or key.spent_usd < key.monthly_cap_usd:
        _resume(tx, key_id)
    return key


def _resume(tx: Tx, key_id: str) -> None:
    for session_id in spending.unfinished_sessions(tx, key_id):
        session = sessions.lock(tx, session_id)
        if not (session.setup.budget and session.standing.has_spent(session.setup.budget.cents)):
            budgets.resume(tx, session_id)
