"""A coordinator's tools. A child is started or addressed by an event, so with the call's result or not at all."""

from functools import partial
from itertools import takewhile

from corral.brain.pictures import Pictures
from corral.brain.typed_tool import TypedTool, arguments
from corral.context import Transcript
from corral.context.units import Note, Step
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import Invalid
from corral.domain.events.context import Words
from corral.domain.events.session import Consequence, Problem, RetryStatus, SessionError
from corral.domain.events.threads import MessageSent, ThreadCreated
from corral.domain.ids import new_id
from corral.domain.resources.agents import AgentDefinition
from corral.domain.resources.sessions import Assignment
from corral.domain.scope import Scope
from corral.domain.wire import Wire
from corral.features.teams import roster
from corral.models import Models
from corral.ports import Call, Outcome
from corral.store import Store, Tx, threads
from corral.store.threads import ThreadRow

MOST_CHILDREN = 25
MOST_FAILED_STARTS = 8

IN_ORDER = Conduct(recovery=Recovery.TRANSACTIONAL, lane="team", writes=True)

_PAUSES: dict[str | None, str] = {"requires_action": "waiting for the user", "budget_reached": "out of budget"}


class Task(Wire):
    agent: str | roster.Definition
    message: Words


class FollowUp(Wire):
    thread_id: str
    message: Words


class Nothing(Wire):
    pass


class CreateAgent(TypedTool):
    name = "create_agent"
    summary = "Start an agent on a task. It works in the background, and its report comes as a message."
    shape = Task
    conduct = IN_ORDER

    def __init__(self, store: Store, models: Models, pictures: Pictures) -> None:
        self._store, self._models, self._pictures = store, models, pictures

    async def run(self, call: Call) -> Outcome:
        try:
            return await self._start(call)
        except Invalid as error:
            if not self._is_last_try(call.scope):
                raise
            message = f"Stopped after {MOST_FAILED_STARTS} tries in a row to start an agent. {error.message}"
            problem = Problem(
                type="tool_use_limit_reached_error", message=message, retry_status=RetryStatus(type="exhausted")
            )
            halt = SessionError(error=problem, private=Consequence(ends_turn=True))
            return Outcome([TextBlock(text=error.message)], is_error=True, events=[halt])

    def _is_last_try(self, scope: Scope) -> bool:
        """The check for loops counts only identical calls, and a model words each try anew."""

        def is_failed_start(step: Step) -> bool:
            return {(each.call.name, each.is_error) for each in step.exchanges} == {(self.name, True)}

        failed = list(takewhile(is_failed_start, steps_since_message(self._pictures.current(scope))))
        return len(failed) + 1 >= MOST_FAILED_STARTS and not self._pictures.state(scope).ending

    async def _start(self, call: Call) -> Outcome:
        scope, task = call.scope, arguments(call, Task)
        agent = roster.chosen(scope.session_agent, task.agent)
        self._models.check(agent.model)
        # Only this lane starts members, so the count cannot rise before the commit.
        members = await self._store.read(scope.workspace_id, partial(_members, session_id=scope.session_id))
        if sum(not thread.archived_at for thread, _ in members) >= MOST_CHILDREN:
            raise Invalid(
                f"A session can have {MOST_CHILDREN} agents, and this one has. "
                "Give the task to one that is idle, with list_agents and send_to_agent."
            )
        thread_id = new_id("sthr")
        created = ThreadCreated(session_thread_id=thread_id, agent_name=agent.name, assignment=Assignment(agent=agent))
        events = [created, _message(thread_id, agent, task.message)]
        return Outcome([TextBlock(text=f"Started {agent.name} as thread {thread_id}.")], events=events)


class SendToAgent(TypedTool):
    name = "send_to_agent"
    summary = "Send a message to an agent that you started."
    details = "It remembers its earlier work. One that is idle, or was stopped, goes on from there."
    shape = FollowUp
    conduct = IN_ORDER

    def __init__(self, store: Store) -> None:
        self._store = store

    async def run(self, call: Call) -> Outcome:
        scope, wanted = call.scope, arguments(call, FollowUp)
        reachable = partial(_reachable, session_id=scope.session_id, thread_id=wanted.thread_id)
        agent = await self._store.read(scope.workspace_id, reachable)
        # Asked again in the commit, since the child may end before that.
        return Outcome(
            [TextBlock(text="Sent.")], events=[_message(wanted.thread_id, agent, wanted.message)], effect=reachable
        )


class ListAgents(TypedTool):
    name = "list_agents"
    summary = "List the agents that you have started, and how each stands."
    shape = Nothing
    conduct = Conduct(recovery=Recovery.REPEATABLE, lane=IN_ORDER.lane)

    def __init__(self, store: Store) -> None:
        self._store = store

    async def run(self, call: Call) -> Outcome:
        members = await self._store.read(call.scope.workspace_id, partial(_members, session_id=call.scope.session_id))
        lines = [
            f"{thread.id} {agent.name}: {_PAUSES.get(thread.standing.pause, thread.status)}"
            for thread, agent in members
        ]
        text = "\n".join(lines) or "You have started none."
        if startable := roster.by_name(call.scope.session_agent):
            text += f"\nRoster: {', '.join(startable)}"
        return Outcome.text(text)


def steps_since_message(transcript: Transcript) -> list[Step]:
    """The newest comes first."""
    recent = takewhile(
        lambda unit: not (isinstance(unit, Note) and unit.kind == "message"), reversed(transcript.window.units)
    )
    return [unit for unit in recent if isinstance(unit, Step)]


def _members(tx: Tx, session_id: str) -> list[tuple[ThreadRow, AgentDefinition]]:
    assigned = ((thread, thread.assignment) for thread in threads.of(tx, session_id))
    return [(thread, work.agent) for thread, work in assigned if work and work.role == "member"]


def _reachable(tx: Tx, session_id: str, thread_id: str) -> AgentDefinition:
    members = {thread.id: (thread, agent) for thread, agent in _members(tx, session_id)}
    if thread_id not in members:
        raise Invalid(f"You have started no thread {thread_id[:80]!r}. list_agents shows their ids.")
    thread, agent = members[thread_id]
    if thread.archived_at:
        raise Invalid(f"Thread {thread_id} has ended. Start another with create_agent.")
    return agent


def _message(thread_id: str, agent: AgentDefinition, text: str) -> MessageSent:
    return MessageSent(to_session_thread_id=thread_id, to_agent_name=agent.name, content=[TextBlock(text=text)])
