"""One thread's dealings with the others of its session, for the length of an append."""

from functools import cached_property

from corral.domain.events import Event
from corral.domain.events.calls import CustomToolResult, Use, WorkerResult
from corral.domain.events.inputs import Confirmation, Interrupt
from corral.domain.events.session import ThreadStatus
from corral.domain.events.threads import MessageReceived, MessageSent, Posted, ThreadCreated
from corral.store import inbox, threads
from corral.store.threads import ThreadRow
from corral.store.tx import Tx


class Family:
    def __init__(self, tx: Tx, session_id: str, thread: ThreadRow, *, has_children: bool) -> None:
        self._tx, self._session_id, self._thread = tx, session_id, thread
        self.has_children = has_children

    @cached_property
    def others(self) -> list[ThreadRow]:
        living = threads.living(self._tx, self._session_id) if self.has_children else []
        return [thread for thread in living if thread.id != self._thread.id]

    def children_in_turn(self) -> list[ThreadRow]:
        return [] if self._thread.parent_id else [child for child in self.others if child.in_turn]

    def publish(self, event: Event) -> tuple[Event, bool]:
        """The event as it is to be logged, and whether the primary log has it. Of a child, it has what clients need."""
        assignment = self._thread.assignment
        if assignment is None:
            return event, not (isinstance(event, ThreadCreated) and event.assignment and not event.assignment.shown)
        is_answer = isinstance(event, Confirmation | CustomToolResult | WorkerResult)
        if is_answer or (isinstance(event, Use) and event.needs_client):
            return event.model_copy(update={"session_thread_id": self._thread.id}), True
        if isinstance(event, Interrupt):
            return event, event.session_thread_id is not None
        return event, isinstance(event, ThreadStatus) and assignment.shown

    def carry_out(self, event: Event) -> None:
        match event:
            case ThreadCreated():
                threads.create(self._tx, self._session_id, event.session_thread_id, self._thread.id, event.assignment)
                self.has_children = True
            case MessageSent():
                name = assignment.agent.name if (assignment := self._thread.assignment) else None
                sender = {"from_session_thread_id": self._thread.id, "from_agent_name": name}
                self._post(event.to_session_thread_id, MessageReceived(**sender, content=event.content))
            case Posted():
                self._post(event.to_session_thread_id, *event.events)
            case Interrupt():
                # Passed on here and not on receipt, or it would miss a child that was just being started.
                for child in self.children_in_turn():
                    if event.session_thread_id is None or (child.assignment and child.assignment.blocks):
                        self._post(child.id, Interrupt())

    def tell_parent(self) -> None:
        if self._thread.parent_id:
            inbox.wake(self._tx, self._session_id, self._thread.parent_id)

    def _post(self, thread_id: str, *events: Event) -> None:
        if not threads.get(self._tx, self._session_id, thread_id).archived_at:
            inbox.post(self._tx, self._session_id, thread_id, events)
        self.__dict__.pop("others", None)
