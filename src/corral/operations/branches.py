"""Going back in a session, and starting another from it: rewind, fork and handoff."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from corral.brain.situation import is_message
from corral.brain.summariser import Summariser
from corral.context import briefing, handoff
from corral.domain import json
from corral.domain.errors import Conflict, Invalid
from corral.domain.events import Event
from corral.domain.events.context import Forked, Rewound
from corral.domain.events.inputs import Interrupt
from corral.domain.events.session import ThreadIdle
from corral.domain.events.threads import MessageReceived
from corral.domain.resources.descents import Descent
from corral.domain.resources.environments import Environment
from corral.domain.resources.session_params import ForkParams, HandoffParams, RewindParams
from corral.domain.resources.sessions import Stopped
from corral.hands.checkpoints import Checkpoints
from corral.models import Models
from corral.operations import directives, resources, self_hosted, send
from corral.operations.irreversible import Irreversible, since
from corral.operations.points import Point, Points
from corral.operations.sessions import check_hands, chosen_agent
from corral.operations.threads import append, end
from corral.store import Store, Tx, inbox, log, outcomes, records, sessions, threads
from corral.store.copying import copy_log, created_before
from corral.store.sessions import SessionRow
from corral.vault import Sealer

_STATUSES = ("session.status_idle", "session.status_running")


class Rewind(Rewound):
    """Rewinding to before this event's `id` undoes it."""

    not_undone: Irreversible


@dataclass(frozen=True, slots=True)
class Branches:
    """Each change has a slow part that prepares it, and then a function of one transaction."""

    store: Store
    points: Points
    checkpoints: Checkpoints
    summariser: Summariser
    models: Models
    sealer: Sealer

    async def prepare_rewind(self, workspace_id: str, session_id: str, params: RewindParams) -> Point:
        point = await self.points.before(workspace_id, session_id, params.before_event_id)
        if interrupt := await self.store.write(workspace_id, partial(_stop_waiting, session_id, params)):
            await directives.outcome(self.store, workspace_id, partial(_idle_after, session_id, interrupt), session_id)
        await self.checkpoints.save(workspace_id, session_id)
        return point

    def rewind(self, tx: Tx, session_id: str, params: RewindParams, point: Point) -> Rewind:
        session = _lock_idle(tx, session_id, params)
        if session.standing.pause or inbox.pending(tx, session_id):
            raise Conflict(f"Session {session_id} has input that it has not taken yet. Try again.")
        thread = threads.get(tx, session_id, session.primary_thread_id)
        ended = _end_children(tx, session_id, point.seq, session_id)
        files = params.files and not self_hosted.applies(tx, session.setup)
        rewound = Rewound(before_event_id=point.event_id, files=files, ended_threads=ended)
        (event,), seq = append(tx, session_id, thread.id, [rewound])
        outcomes.abandon(tx, session_id)
        threads.change(tx, session_id, thread.id, rewinds=json.text([*thread.rewinds, (seq, point.seq)]))
        # Files that are kept are "restored" to the present, which ends a shell that the model no longer remembers.
        inexact = self.checkpoints.rewind(tx, session_id, point.seq if files else seq)
        return Rewind(**dict(event), not_undone=since(tx, session_id, point.seq, inexact))

    async def prepare_fork(self, workspace_id: str, session_id: str, params: ForkParams) -> Point:
        if params.before_event_id:
            return await self.points.before(workspace_id, session_id, params.before_event_id)
        await self.store.read(workspace_id, partial(sessions.get, session_id=session_id))
        await self.checkpoints.save(workspace_id, session_id)
        return await self.points.latest(workspace_id, session_id)

    def fork(self, tx: Tx, session_id: str, params: ForkParams, point: Point) -> SessionRow:
        source = sessions.lock(tx, session_id)
        fork = self._offspring(tx, source, params, copied_before=point.seq)
        records.put(tx, Descent.of(fork.id, "fork", source.id, point.event_id))
        self.checkpoints.inherit(tx, source.id, fork.id, point.seq)
        self_hosted.check_session(tx, fork)
        ended = _end_children(tx, fork.id, point.seq, source.id)
        events: list[Event] = [Forked(from_session_id=source.id, before_event_id=point.event_id, ended_threads=ended)]
        last = log.nearest(tx, fork.id, range(point.seq), _STATUSES, last=True)
        if last and (point.picture.state.in_turn or last.type != "session.status_idle"):
            # Its copy of the log stops in mid-turn, and a client would wait for that turn's end.
            names = {"session_thread_id": fork.primary_thread_id, "agent_name": fork.setup.agent.name}
            events.append(ThreadIdle.model_validate(names | {"stop_reason": Stopped(type="end_turn")}))
        append(tx, fork.id, fork.primary_thread_id, events)
        return sessions.get(tx, fork.id)

    async def prepare_handoff(
        self, workspace_id: str, session_id: str, params: HandoffParams
    ) -> tuple[Point, list[Event]]:
        point = await self.prepare_fork(workspace_id, session_id, params)
        source = await self.store.read(workspace_id, partial(self._checked, session_id, params))
        then = point.picture.transcript
        now = (await self.points.pictures.at(workspace_id, session_id)).transcript if point.event_id else then
        summary = await self.summariser.summarise(
            then.window.units,
            then.window.hidden_ids | now.window.hidden_ids,
            int(briefing.room_for(then) * handoff.SUMMARY_SHARE),
            f"A fresh session will take over, with this goal: {params.goal[:4000]}",
            own_model=source.setup.agent.model.id,
        )
        files = await self.checkpoints.changed(workspace_id, session_id, until=point.event_id)
        return point, briefing.brief(
            then, now, params.goal, summary, files, source_id=session_id, before_event_id=point.event_id
        )

    def hand_off(
        self, tx: Tx, session_id: str, params: HandoffParams, point: Point, events: Sequence[Event]
    ) -> SessionRow:
        heir = self._offspring(tx, sessions.lock(tx, session_id), params)
        records.put(tx, Descent.of(heir.id, "handoff", session_id, point.event_id))
        self.checkpoints.inherit(tx, session_id, heir.id, point.seq)
        self_hosted.check_session(tx, heir)
        append(tx, heir.id, heir.primary_thread_id, events)
        return sessions.get(tx, heir.id)

    def _checked(self, session_id: str, params: ForkParams, tx: Tx) -> SessionRow:
        """Finds a mistake in the request before a summary is paid for."""
        if params.agent:
            chosen_agent(tx, self.models, params.agent)
        return sessions.get(tx, session_id)

    def _offspring(self, tx: Tx, source: SessionRow, params: ForkParams, copied_before: int = 0) -> SessionRow:
        environment = records.share(tx, Environment, params.environment_id or source.setup.environment_id)
        if params.environment_id:
            environment.require_unarchived()
        agent = chosen_agent(tx, self.models, params.agent) if params.agent else source.setup.agent
        changes = {
            "agent": agent,
            "environment_id": environment.id,
            "title": params.title or source.setup.title,
            "metadata": params.metadata,
            "deployment_id": None,
            "work_order_id": None,
        }
        session = sessions.create(tx, source.setup.model_copy(update=changes))
        check_hands(tx, session.setup)
        if copied_before:
            copy_log(tx, source, session, copied_before)
        resources.copy(tx, self.sealer, source.id, session.id)
        return session


def _lock_idle(tx: Tx, session_id: str, params: RewindParams) -> SessionRow:
    session = send.lock_unarchived(tx, session_id)
    if params.files and "files" in params.model_fields_set and self_hosted.applies(tx, session.setup):
        raise self_hosted.refusal("Rewinding files", "Rewind the conversation alone.")
    if session.status != "idle":
        raise Invalid(
            f"Session {session_id} cannot be rewound while it is running. Send user.interrupt first, "
            f"or fork it before {params.before_event_id}."
        )
    return session


def _stop_waiting(session_id: str, params: RewindParams, tx: Tx) -> Event | None:
    """Calls that wait for the client get their results, so that the log has no call without one."""
    session = _lock_idle(tx, session_id, params)
    if not session.standing.pause:
        return None
    waiting = filter(is_message, inbox.pending(tx, session_id, session.primary_thread_id))
    if queued := next((event for event in waiting if not isinstance(event, MessageReceived)), None):
        raise Invalid(
            f"Session {session_id} cannot be rewound while the message {queued.id} is queued. Answer its calls or "
            f"send user.interrupt, which starts that message, or fork it before {params.before_event_id}."
        )
    return directives.post(tx, session_id, Interrupt())


def _idle_after(session_id: str, event: Event, tx: Tx) -> log.Entry | None:
    entry = log.find(tx, session_id, event.id)
    return entry and log.first_from(tx, session_id, entry.seq, "session.status_idle")


def _end_children(tx: Tx, session_id: str, cut: int, source_id: str) -> list[str]:
    """Ends those that went on past the cut in the source, and returns the ones that existed before it."""
    overtaken = {thread.id for thread in threads.of(tx, source_id) if thread.last_seq >= cut or thread.in_turn}
    overtaken |= _heard_from(tx, source_id, cut)
    children = [thread for thread in threads.living(tx, session_id) if thread.parent_id and thread.id in overtaken]
    for child in children:
        end(tx, session_id, child)
    known = created_before(tx, session_id, cut) if children else set()
    return [child.id for child in children if child.id in known and child.assignment and child.assignment.shown]


def _heard_from(tx: Tx, session_id: str, cut: int) -> set[str]:
    """The senders of messages that are taken only after the cut. Their parent would wait for these for ever."""
    taken = [entry.event() for entry in log.of_types(tx, session_id, ["agent.thread_message_received"], after=cut - 1)]
    late = [*taken, *inbox.pending(tx, session_id)]
    return {event.from_session_thread_id for event in late if isinstance(event, MessageReceived)}
