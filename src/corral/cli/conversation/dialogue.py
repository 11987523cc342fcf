"""One session of a conversation: what is said to it, and where it stands."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from rich.text import Text

from corral.cli import early, sessions, slash
from corral.cli.client import Refused
from corral.cli.conversation.scene import Scene
from corral.cli.display import drawing
from corral.cli.reading.entries import Call, Notice
from corral.cli.resources import threads
from corral.cli.sessions import INTERRUPT, Session
from corral.cli.watching import approval
from corral.cli.watching.offload import listening, off_loop
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

_CHANGE_THE_GAUGES = ("span.model_request_end", "session.thread_status_idle", "session.updated")
_AFTER_STOPPING = {
    "budget_reached": "/budget USD raises it, and the agent goes on.",
    "retries_exhausted": "A message tries again. /rewind and /model may help.",
    "refusal": "The model refused. /rewind lets you change your message.",
}


class Dialogue:
    def __init__(self, session: Session, scene: Scene, show: Callable[[list[Text]], None]) -> None:
        self.session = session
        self.scene = scene
        self.working_since: float | None = None
        self.interrupting = False
        self.unread: list[str] = []
        """Messages that were typed here, and that the agent has not taken yet."""
        self.tokens = 0
        self.budget_tokens: int | None = None
        self.asking: Call | None = None
        self.listening = asyncio.Event()
        self._show = show
        self._steering = asyncio.Queue[JsonObject]()
        self._held: list[JsonObject] = []
        """Messages that the server will not take until its calls are answered."""
        self._answered: set[str] = set()
        self._always_allowed: set[str] = set()
        self._to_interrupt: list[str] = []
        self._stale = asyncio.Event()
        self._had_children = False
        self._had_calls = False

    async def follow(self) -> None:
        """Returns when the session has ended for good."""
        past = await off_loop(lambda: list(self.session.history()))
        self._show(self.scene.recall(past))
        changes = [event for event in past if event["type"].startswith("session.status_")]
        helpers = [asyncio.create_task(self._measure()), asyncio.create_task(self._send_steering())]
        try:
            async with listening(self.session, past[-1]["id"] if past else None) as events:
                self.listening.set()
                self._stale.set()
                if changes:
                    await self._note(changes[-1])
                self._ask_next()
                async for event in events:
                    if event["type"] in ("session.status_terminated", "session.deleted"):
                        return
                    self._show(self.scene.hear(event))
                    if "id" in event:
                        await self._note(event)
                        self._ask_next()
        finally:
            for helper in helpers:
                helper.cancel()

    async def say(self, text: str) -> None:
        """The text is in `unread` already."""
        self.scene.after_command = False
        if self.asking:
            self._held.append(sessions.message(text))
            return
        if not (self.scene.messages or self.working_since):
            await off_loop(early.entitle, self.session, text)
        await self._send(sessions.message(text))
        if text in self.unread:
            self.working_since = self.working_since or time.monotonic()

    def interrupt(self, *, queued_too: bool) -> None:
        """An interrupt overtakes queued messages, each of which would then start another turn."""
        self.interrupting = True
        self._to_interrupt = list(self.unread) if queued_too else []
        self._steering.put_nowait(INTERRUPT)
        self._ask_next()

    def answer(self, reply: str) -> None:
        assert self.asking
        if reply.lower() in ("a", "always"):
            self._always_allowed.add(self.asking.name)
            reply = "y"
        self._decide(approval.from_reply(self.asking, reply))
        self._ask_next()

    async def all_sent(self) -> None:
        await self._steering.join()

    def measure_again(self) -> None:
        self._stale.set()

    def _decide(self, answer: JsonObject) -> None:
        self._answered.add(answer["tool_use_id"])
        self._steering.put_nowait(answer)

    def _ask_next(self) -> None:
        waiting = []
        for call in self.scene.transcript.open_calls.values():
            if call.needs_approval and call.id not in self._answered and not self.interrupting:
                if call.name in self._always_allowed:
                    self._decide(approval.allow(call))
                else:
                    waiting.append(call)
        asked, self.asking = self.asking, next(iter(waiting), None)
        if self.asking and self.asking is not asked:
            self._show([drawing.question(self.asking), Text()])
        while self._held and not self.asking:
            self._steering.put_nowait(self._held.pop(0))

    async def _note(self, event: JsonObject) -> None:
        match event:
            case {"type": "session.status_running" | "session.status_rescheduled"}:
                self.working_since = self.working_since or time.monotonic()
            case {"type": "user.message", "content": [{"text": text}]} if text in self.unread:
                self.unread.remove(text)
                if text in self._to_interrupt:
                    self._to_interrupt.remove(text)
                    self._steering.put_nowait(INTERRUPT)
                else:
                    self.interrupting = False
            case {"type": "agent.thread_message_sent" | "session.thread_created" | "span.outcome_evaluation_end"}:
                self._had_children = True
            case {"type": "corral.call_bound"}:
                self._had_calls = True
            case {"type": "span.model_request_end", "model_usage": usage, "is_error": False}:
                self.tokens = sum(count for name, count in usage.items() if name.endswith("_tokens") and count)
            case {"type": "session.status_idle", "stop_reason": {"type": "requires_action"}}:
                if waiting := self.scene.transcript.waiting_for_a_client:
                    self._show(self.scene.draw(Notice(f"{waiting} Ctrl-C gives up on that.")))
            case {"type": "session.status_idle", "stop_reason": {"type": reason}}:
                await self._stopped(reason)
        if event["type"] in _CHANGE_THE_GAUGES:
            self._stale.set()

    async def _stopped(self, reason: str) -> None:
        with suppress(CorralError):  # The conversation goes on without these.
            if self._had_children:
                self._show([*threads.tree(await off_loop(threads.of, self.session)), Text()])
            may_have_written = self._had_calls or self._had_children
            if may_have_written and (reminder := await off_loop(slash.reminder_to_apply, self.session)):
                self._show(self.scene.draw(Notice(reminder, routine=True)))
        self._had_children = self._had_calls = False
        if advice := _AFTER_STOPPING.get(reason):
            self._show(self.scene.draw(Notice(advice)))
        if reason != "end_turn" or not self.unread:
            self.working_since, self.interrupting = None, False
        self._stale.set()

    async def _send(self, *events: JsonObject) -> None:
        try:
            await off_loop(self.session.send, *events)
        except Refused as error:
            if "waiting on responses" not in error.message:
                raise
            self._held += [event for event in events if event["type"] == "user.message"]
            if answers := [event for event in events if event["type"] != "user.message"]:
                await off_loop(self.session.send, *answers)

    async def _send_steering(self) -> None:
        """Answers and interrupts wait neither for a message nor for a slow command."""
        while True:
            batch = [await self._steering.get()]
            batch += [self._steering.get_nowait() for _ in range(self._steering.qsize())]
            try:
                await self._send(*batch)
            except CorralError as error:
                self._show(self.scene.draw(Notice(error.message, failed=True)))
                self._answered -= {event.get("tool_use_id") for event in batch}
                self._always_allowed.clear()  # Or the same answer would be sent again at once.
                self.interrupting = False
                self._ask_next()
            for _ in batch:
                self._steering.task_done()

    async def _measure(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            try:
                self.session = await off_loop(self.session.refreshed)
                if not (self.working_since and self.budget_tokens):  # It is the whole view, so it is not cheap.
                    view = await off_loop(self.session.client.get, f"{self.session.path}/context")
                    self.tokens, self.budget_tokens = view["tokens"], view["budget"]
            except CorralError:
                continue  # Whatever is wrong with the server, the stream will say so.
            self._show([])
