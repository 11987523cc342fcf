"""Writing to a thread that is idle, and ending a child."""

from collections.abc import Sequence

from corral.domain.blocks import TextBlock
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.calls import Use
from corral.domain.events.session import ThreadTerminated
from corral.domain.events.threads import MessageSent
from corral.domain.resources.sessions import RequiresAction
from corral.operations.send import lock_unarchived
from corral.store import Tx, inbox, log, sessions, threads
from corral.store.append import Hold, extending
from corral.store.threads import ThreadRow


def append(tx: Tx, session_id: str, thread_id: str, events: Sequence[Event]) -> tuple[list[Event], int]:
    """Takes the idle thread, as a brain would, so that nobody else writes its history meanwhile."""
    thread = threads.claim(tx, session_id, thread_id)
    with extending(tx, Hold(session_id, thread.id, thread.epoch, thread.last_seq)) as history:
        return [history.add(event) for event in events], history.last_seq


def archive(tx: Tx, session_id: str, thread_id: str) -> ThreadRow:
    lock_unarchived(tx, session_id)
    thread = threads.get(tx, session_id, thread_id)
    if thread.parent_id is None:
        raise Invalid("The primary thread ends only with its session. Archive the session instead.")
    if thread.archived_at:
        return thread
    if thread.assignment and thread.assignment.role == "grader":
        raise Invalid(f"Thread {thread_id} is a grader, which ends with its grade. Interrupt it instead.")
    if thread.status != "idle":
        raise Invalid(f"Thread {thread_id} cannot be archived while it is running. Interrupt it first.")
    last_words: list[Event] = []
    if thread.in_turn:  # Its parent waits for a report, and its calls for results.
        content = [TextBlock(text="The user ended this agent before it had finished.")]
        last_words += [call.result(content=content, is_error=True) for call in _waiting_calls(tx, session_id, thread)]
        last_words.append(MessageSent(to_session_thread_id=thread.parent_id, content=list(content)))
        inbox.wake(tx, session_id, thread.parent_id)
        sessions.change(tx, session_id, status="running")
    end(tx, session_id, thread, last_words)
    return threads.get(tx, session_id, thread_id)


def end(tx: Tx, session_id: str, child: ThreadRow, last_words: Sequence[Event] = ()) -> None:
    assert child.assignment, "only a child can end before its session"
    ended = ThreadTerminated(session_thread_id=child.id, agent_name=child.assignment.agent.name)
    append(tx, session_id, child.id, [*last_words, ended])


def _waiting_calls(tx: Tx, session_id: str, thread: ThreadRow) -> list[Use]:
    reason = thread.standing.stop_reason
    if not isinstance(reason, RequiresAction):
        return []
    entries = [log.find(tx, session_id, each) for each in reason.event_ids]
    return [call for entry in entries if entry and isinstance(call := entry.event(), Use)]
