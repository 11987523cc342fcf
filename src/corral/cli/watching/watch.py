"""Following a session until its agent stops: the part of `run`, `attach`, `approve` and `deny` that a person sees."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from corral.cli.display.screen import Screen
from corral.cli.reading.entries import Notice, Prompt
from corral.cli.reading.transcript import Transcript
from corral.cli.resources import threads
from corral.cli.sessions import INTERRUPT, Session, status_after
from corral.cli.watching import approval
from corral.cli.watching.feed import Feed
from corral.cli.watching.outcome import Outcome
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject


class Watch:
    """Takes up a session at its last message."""

    def __init__(self, session: Session) -> None:
        self.transcript = Transcript()
        self._session = session
        self._screen = Screen(self.transcript)
        self._past = session.since_last_message()
        # Input that was sent from here and is not in the log yet. An idle that precedes it is out of date.
        self._unread_messages: set[str] = set()
        self._unread_answers: set[str] = set()
        self._left_for_later = False
        self._interrupter: threading.Thread | None = None

    def catch_up(self, *, show: bool) -> None:
        for event in self._past:
            entries = self.transcript.add(event)
            if show:
                self._screen.print(*entries)

    def attach(self) -> Outcome:
        has_turn = any(event["type"] in ("user.message", "user.define_outcome") for event in self._past)
        self.catch_up(show=has_turn)
        if not has_turn and not self._session.is_running:
            status = "terminated" if self._session.status == "terminated" else "idle"
            return Outcome(self._session, status, self.transcript)
        return self.follow(stopped_at=self._session.stopped_at(self._past))

    def follow(self, *inputs: JsonObject, stopped_at: JsonObject | None = None) -> Outcome:
        """Sends the inputs once it is listening, so that not even a preview is missed."""
        try:
            with self._screen, Feed(self._session, self._past[-1]["id"] if self._past else None) as feed:
                with self._interrupting_on_ctrl_c():
                    self._send(inputs)
                    status = (stopped_at and self._status_at(stopped_at)) or self._until_stopped(feed)
                rest = self.transcript.release_notices() if status == "done" else self.transcript.release_reply()
                self._screen.print(*rest)
                if self.transcript.had_children and status != "deleted":
                    self._account_for_children()
        except KeyboardInterrupt:
            status = "detached"
            if self._interrupter:
                self._interrupter.join(timeout=1)
        return Outcome(self._session, status, self.transcript)

    def _send(self, inputs: Sequence[JsonObject]) -> None:
        for event in self._session.send(*inputs) if inputs else ():
            if event["type"] == "user.message":
                self._unread_messages.add(event["id"])
            elif event["type"] == "user.tool_confirmation":
                self._unread_answers.add(event["tool_use_id"])

    def _until_stopped(self, feed: Feed) -> str:
        for event in feed:
            ours = event.get("id") in self._unread_messages
            self._unread_messages.discard(event.get("id", ""))
            self._unread_answers.discard(event.get("tool_use_id", ""))
            if event["type"] == "user.message" and self._interrupter:
                self._send([INTERRUPT])  # The first one overtook this message, which now starts another turn.
            entries = self.transcript.add(event)
            self._screen.preview(event)
            self._screen.print(*(entry for entry in entries if not (ours and isinstance(entry, Prompt))))
            if status := self._status_at(event):
                return status
        raise AssertionError("a feed has no end")

    def _status_at(self, event: JsonObject) -> str | None:
        """How the turn ended, if it ended with this event."""
        match event:
            case {"type": "session.status_terminated"}:
                return "terminated"
            case {"type": "session.deleted"}:
                return "deleted"
            case {"type": "session.status_idle", "stop_reason": {"type": "end_turn"}}:
                if self._unread_messages:
                    return None
                if self.transcript.interrupted:
                    return "interrupted"
                return "needs_input" if self.transcript.question else "done"
            case {"type": "session.status_idle", "stop_reason": {"type": "requires_action", "event_ids": waiting}}:
                if self._interrupter or self._unread_answers.intersection(waiting) or self._ask():
                    return None
                return None if all(map(self._is_with_a_worker, waiting)) else "needs_input"
            case {"type": "session.status_idle"}:
                return status_after(event["stop_reason"])
            case {"type": "session.thread_status_idle", "stop_reason": {"type": "requires_action"}}:
                # Other children may keep the session running for a long time yet.
                while event["session_thread_id"] in self.transcript.children and not self._interrupter and self._ask():
                    pass
        return None

    def _is_with_a_worker(self, call_id: str) -> bool:
        """Nothing else makes a session wait for a built-in tool that is allowed."""
        call = self.transcript.open_calls.get(call_id)
        return call is not None and call.is_built_in and not call.needs_approval

    def _account_for_children(self) -> None:
        """Their requests are in their own logs, and belong in the turn's totals."""
        assert self.transcript.started_at
        listed = threads.of(self._session)
        query = {"types[]": "span.model_request_end", "created_at[gte]": self.transcript.started_at.isoformat()}
        for child in listed:
            for event in child.history(**query) if child.is_child else ():
                self.transcript.charge(event)
        self._screen.console.print(*threads.tree(listed), "", sep="\n", soft_wrap=True)

    def _ask(self) -> bool:
        """Whether the person gave the agent something to go on with."""
        unanswered = (call for call in self.transcript.open_calls.values() if call.id not in self._unread_answers)
        call = next((call for call in unanswered if call.needs_approval), None)
        if self._left_for_later or not (call and approval.can_ask()):
            return False
        with self._screen.paused():
            on_ctrl_c = signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                answer = approval.ask(self._screen.console, call)
            except EOFError:
                self._screen.console.print("\n")
                signal.signal(signal.SIGINT, on_ctrl_c)
                self._left_for_later = True
                return False
            except KeyboardInterrupt:
                self._screen.console.print("\n")
                self._interrupt()
                return True
            signal.signal(signal.SIGINT, on_ctrl_c)
        self._send([answer])
        return True

    @contextmanager
    def _interrupting_on_ctrl_c(self) -> Iterator[None]:
        before = signal.signal(signal.SIGINT, lambda *_: self._interrupt())
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def _interrupt(self) -> None:
        """As a signal handler, this may cut into a request or a print. So a thread does both."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._screen.hint = "interrupting; Ctrl-C again to detach"
        self._interrupter = threading.Thread(target=self._send_interrupt, daemon=True)
        self._interrupter.start()

    def _send_interrupt(self) -> None:
        try:
            self._session.send(INTERRUPT)
        except CorralError as error:
            self._screen.print(Notice(f"The agent was not interrupted: {error.message}", failed=True))
