"""The life of a session."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.session import SessionGone, SessionTerminated, SessionUpdated
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.common import patched
from corral.domain.resources.environments import Environment
from corral.domain.resources.session_params import AgentChoice, AgentWithOverrides, SessionCreate, SessionUpdate
from corral.domain.resources.sessions import SessionDeleted, SessionSetup
from corral.models import Models
from corral.operations import (
    agents,
    budgets,
    cleanup,
    directories,
    resources,
    rosters,
    self_hosted,
    send,
    skills,
    vaults,
)
from corral.store import Tx, append, inbox, log, outcomes, records, sessions, threads
from corral.store.sessions import SessionRow
from corral.vault import Sealer


def create(
    tx: Tx, models: Models, sealer: Sealer, params: SessionCreate, initial_events: Sequence[Event]
) -> SessionRow:
    agent = chosen_agent(tx, models, params.agent)
    environment = records.share(tx, Environment, params.environment_id).require_unarchived()
    vaults.require_usable(tx, params.vault_ids)
    setup = SessionSetup(
        agent=agent,
        environment_id=environment.id,
        title=params.title,
        metadata=params.metadata,
        vault_ids=params.vault_ids,
        budget=params.budget,
        async_tools=params.async_tools,
        hands=params.hands,
    )
    check_hands(tx, setup)
    session = sessions.create(tx, setup)
    resources.attach(tx, sealer, session.id, params.resources)
    if params.directory_id is not None:
        directories.start(tx, session.id, params.directory_id)
    self_hosted.check_session(tx, session)
    if not initial_events:
        return session
    send.send(tx, session.id, initial_events)
    return sessions.get(tx, session.id)


def chosen_agent(tx: Tx, models: Models, choice: AgentChoice) -> SessionAgent:
    stored = agents.get(tx, choice.id, choice.version).require_unarchived()
    own = agents.changed(stored, choice) if isinstance(choice, AgentWithOverrides) else stored
    agent = rosters.for_session(own, stored.multiagent, partial(agents.get, tx))
    for model in agent.models:
        models.check(model)
    for each in (agent, *agent.members):
        skills.require_usable(tx, each.skills, each.toolset)
    return agent


def update(tx: Tx, models: Models, session_id: str, params: SessionUpdate) -> SessionRow:
    session = send.lock_unarchived(tx, session_id)
    old = session.setup
    if params.vault_ids is not None:
        raise Invalid("vault_ids: cannot be changed after a session is created")
    wanted: dict[str, Any] = {"metadata": patched(old.metadata, params.metadata)}
    if "title" in params.model_fields_set:
        wanted["title"] = params.title
    if "budget" in params.model_fields_set:
        budgets.check_change(session, params.budget)
        wanted["budget"] = params.budget
    if params.agent:
        _require_stopped(session, "given another model or other tools")
        changed = agents.changed(old.agent, params.agent)
        wanted["agent"] = rosters.for_session(changed, old.agent.multiagent, partial(agents.get, tx))
        if params.agent.model:
            models.check(wanted["agent"].model)
    changes = {name: value for name, value in wanted.items() if value != getattr(old, name)}
    if not changes:
        return session
    sessions.replace_setup(tx, session_id, old.model_copy(update=changes))
    if "agent" in changes:
        # An idle thread can have a brain, as when it compacts, and that one would run the next turn as the old agent.
        threads.claim(tx, session_id, session.primary_thread_id)
        inbox.wake(tx, session_id, session.primary_thread_id)
    if "budget" in changes:
        budgets.resume(tx, session_id)
    append.announce(tx, session_id, [SessionUpdated(**{name: new for name, new in changes.items() if new != {}})])
    return sessions.get(tx, session_id)


def archive(tx: Tx, session_id: str) -> SessionRow:
    session = sessions.lock(tx, session_id)
    if session.archived_at:
        return session
    _require_stopped(session, "archived")
    now = max(clock.now(), session.updated_at)
    for thread in threads.of(tx, session_id):
        threads.claim(tx, session_id, thread.id)  # Fences a brain that has woken and not yet written.
    sessions.change(tx, session_id, status="terminated", archived_at=now, updated_at=now)
    resources.erase_tokens(tx, session_id)
    outcomes.abandon(tx, session_id)
    cleanup.after_archiving(tx, session_id)
    tx.signal(sessions.TOPIC, sessions.Change("archived", session))
    tx.signal(log.topic(session_id), SessionTerminated(processed_at=clock.to_datetime(now)))
    return sessions.get(tx, session_id)


def delete(tx: Tx, session_id: str) -> SessionDeleted:
    session = sessions.lock(tx, session_id)
    _require_stopped(session, "deleted")
    sessions.remove(tx, session_id)
    resources.erase(tx, session_id)
    cleanup.after_deleting(tx, session_id)
    tx.signal(sessions.TOPIC, sessions.Change("deleted", session))
    tx.signal(log.topic(session_id), SessionGone(processed_at=clock.utcnow()))
    return SessionDeleted(id=session_id)


def check_hands(tx: Tx, setup: SessionSetup) -> None:
    for name, environment_id in setup.hands.items():
        environment = records.share(tx, Environment, environment_id).require_unarchived()
        if environment.is_self_hosted and setup.environments.count(environment_id) > 1:
            raise Invalid(f"hands.{name}: the session has {environment_id} already, and one worker serves it there.")


def _require_stopped(session: SessionRow, what: str) -> None:
    if session.status in ("running", "rescheduling"):
        raise Invalid(f"Session {session.id} cannot be {what} while it is running. Send user.interrupt first.")
