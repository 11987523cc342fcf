"""One session that an editor has open."""

import asyncio
from itertools import takewhile
from typing import Literal

from acp import Client, RequestError, schema

from corral.cli.display import drawing
from corral.cli.editors.project import Project
from corral.cli.editors.updates import Update, Updates, aside, fenced
from corral.cli.reading.entries import Call
from corral.cli.sessions import INTERRUPT, Session
from corral.cli.watching import approval
from corral.cli.watching.offload import listening, off_loop
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

StopReason = Literal["end_turn", "max_turn_requests", "refusal", "cancelled"]


class Turns:
    def __init__(self, editor: Client, session: Session, project: Project) -> None:
        self.session = session
        self.project = project
        self.busy = False
        self.cancelled = False
        self.is_out_of_budget = False
        self.notes: list[str] = []
        """What to say at the next prompt, since an editor shows nothing before it knows the session."""
        self._editor = editor
        self._updates = Updates(project)
        self._last_id: str | None = None
        self._always_allowed: set[str] = set()

    @property
    def calls_made(self) -> int:
        return self._updates.transcript.calls + len(self._updates.transcript.children)

    async def show(self, update: Update | schema.UsageUpdate | schema.AvailableCommandsUpdate) -> None:
        await self._editor.session_update(session_id=self.session.id, update=update)

    async def catch_up(self, *, show: bool = True) -> None:
        """Takes in what happened while no prompt was open: at first, the whole log."""
        newer = takewhile(lambda event: event["id"] != self._last_id, self.session.history(order="desc", limit=200))
        for event in reversed(await off_loop(lambda: list(newer))):
            await self._hear(event, show=show)

    async def take(self, message: JsonObject | None) -> StopReason:
        """With no message, it follows a turn that has begun since the last `catch_up`."""
        answers = [await self._permission(call) for call in self._waiting()] if message else []
        async with listening(self.session, self._last_id) as events:
            if self.cancelled:
                return "cancelled"
            unread = (await off_loop(self.session.send, *answers, message))[-1]["id"] if message else None
            asking: dict[str, asyncio.Task[None]] = {}
            try:
                async for event in events:
                    ours = event.get("id", "") == unread
                    await self._hear(event, show=not ours)
                    if ours and self.cancelled:
                        await self.cancel()  # The first interrupt overtook the message.
                    unread = None if ours else unread
                    if not unread:
                        self._keep_asking(asking)
                    if reason := await self._ending(event, is_read=not unread):
                        return reason
            finally:
                for question in asking.values():
                    question.cancel()
        raise AssertionError("a feed has no end")

    async def cancel(self) -> None:
        self.cancelled = True
        await off_loop(self.session.send, INTERRUPT)

    async def _hear(self, event: JsonObject, *, show: bool) -> None:
        self._last_id = event.get("id", self._last_id)
        if event["type"].startswith("session.status_"):
            self.is_out_of_budget = (event.get("stop_reason") or {}).get("type") == "budget_reached"
        for update in self._updates.of(event):
            if show:
                await self.show(update)

    async def _ending(self, event: JsonObject, *, is_read: bool) -> StopReason | None:
        if event["type"] in ("session.status_terminated", "session.deleted"):
            raise CorralError(self._updates.transcript.error or f"Session {self.session.handle} has ended.")
        if event["type"] != "session.status_idle":
            return None
        match event["stop_reason"]["type"]:
            case "budget_reached":
                await self.show(aside("`/budget USD` raises it."))
                return "max_turn_requests"
            case "requires_action":
                waiting = self._updates.transcript.waiting_for_a_client
                if waiting and is_read and not (self._waiting() or self.cancelled):
                    await self.show(aside(waiting))
                return None
            case _ if not is_read:
                return None
            case _ if self.cancelled:
                return "cancelled"
            case "retries_exhausted":
                raise CorralError(self._updates.transcript.error or "The turn failed.")
            case "refusal":
                return "refusal"
        return "end_turn"

    def _waiting(self) -> list[Call]:
        return [call for call in self._updates.transcript.open_calls.values() if call.needs_approval]

    def _keep_asking(self, asking: dict[str, asyncio.Task[None]]) -> None:
        """A question is withdrawn once its call is answered, even if that was from somewhere else."""
        waiting = {call.id: call for call in self._waiting()}
        for call in waiting.values():
            if call.id not in asking:
                asking[call.id] = asyncio.create_task(self._ask(call))
        for call_id in asking.keys() - waiting.keys():
            asking[call_id].cancel()

    async def _ask(self, call: Call) -> None:
        answer = await self._permission(call)
        if not self.cancelled:
            try:
                await off_loop(self.session.send, answer)
            except CorralError as error:
                await self.show(aside(error.message))

    async def _permission(self, call: Call) -> JsonObject:
        """Anything but a yes is a no."""
        if call.name in self._always_allowed:
            return approval.allow(call)
        options = [
            schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
            schema.PermissionOption(option_id="always", name=f"Always allow {call.name}", kind="allow_always"),
            schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
        ]
        about = self._updates.about(call)
        whole = schema.TextContentBlock(text=fenced(drawing.question(call).plain))  # A title is cut to one line.
        about["content"] = about["content"] or [schema.ContentToolCallContent(content=whole)]
        try:
            reply = await self._editor.request_permission(
                session_id=self.session.id, tool_call=schema.ToolCallUpdate(**about), options=options
            )
        except RequestError:
            return approval.deny(call, "The editor could not ask the user.")
        choice = reply.outcome.option_id if isinstance(reply.outcome, schema.AllowedOutcome) else "deny"
        if choice == "always":
            self._always_allowed.add(call.name)
        return approval.allow(call) if choice in ("allow", "always") else approval.deny(call, None)
