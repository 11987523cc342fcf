"""What cannot work when a session's files are on a worker, refused by name."""

from corral.domain.errors import Invalid
from corral.domain.resources.environments import Environment
from corral.domain.resources.orders import Order
from corral.domain.resources.session_resources import MemoryStoreResource, SessionResource
from corral.domain.resources.sessions import SessionSetup
from corral.domain.resources.vaults import EnvironmentVariable
from corral.store import Tx, checkpoints, records, sessions
from corral.store.sessions import SessionRow
from corral.vault import credentials

_NEEDS_FILES = ("inputs", "sources", "setup", "protect", "verify")


def applies(tx: Tx, setup: SessionSetup) -> bool:
    return records.get(tx, Environment, setup.environment_id).is_self_hosted


def refusal(what: str, advice: str = "") -> Invalid:
    message = f"{what}: not available in a self-hosted environment, whose files and shell are the worker's. {advice}"
    return Invalid(message.strip(), code="unsupported")


def check_session(tx: Tx, session: SessionRow) -> None:
    """Of a session that has just been given what it starts with, or a further resource."""
    setup = session.setup
    if not applies(tx, setup):
        return
    resources = records.under(tx, SessionResource, [session.id])
    if any(not isinstance(each.content, MemoryStoreResource) for each in resources):
        raise refusal("File and repository resources", "Put them on the worker. Memory stores do work.")
    if (files := checkpoints.latest(tx, session.id)) and files.manifest:
        raise refusal("Starting from a directory or from a sandbox's files", "Put them on the worker.")
    if any("search_files" in agent.context_tools for agent in (setup.agent, *setup.agent.members)):
        raise refusal("The search_files tool", "Leave it out of the agent's context.tools.")
    for credential in credentials.active(tx, setup.vault_ids):
        if isinstance(auth := credential.auth, EnvironmentVariable):
            raise refusal(f"The vault variable {auth.secret_name}", "Set it in the worker's own environment.")


def check_order(tx: Tx, setup: SessionSetup, order: Order) -> None:
    asked = [name for name in _NEEDS_FILES if getattr(order, name)]
    if order.scope is not None:  # An empty one is the strictest.
        asked.append("scope")
    if asked and applies(tx, setup):
        raise refusal(f"An order's {' and '.join(asked)}")
    if order.on_ask == "fail" and any(records.get(tx, Environment, each).is_self_hosted for each in setup.environments):
        raise Invalid("on_ask: fail would end the order at its first call to a worker, since the session waits there.")


def require_files_here(tx: Tx, session_id: str, what: str) -> None:
    if applies(tx, sessions.get(tx, session_id).setup):
        raise refusal(what)
