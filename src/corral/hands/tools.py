"""A call's way to the guest and back, whatever has died in between."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from pydantic import ValidationError

from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct
from corral.domain.errors import Invalid
from corral.domain.messages import ToolSpec
from corral.domain.resources.tools import PermissionPolicy
from corral.domain.scope import Scope
from corral.domain.wire import Wire, explain
from corral.hands import outcomes, salvage
from corral.hands.hand import Hand
from corral.ports import Call, Outcome, Tool
from corral.sandbox.errors import CannotStart, Lost
from corral.sandbox.lifecycle import Sandbox
from corral.sandbox.protocol import Caller, Result, Run
from corral.sandbox.settings import Limits

_FILE_TOOL_SECONDS = 60


@dataclass(eq=False)
class _SandboxTool(Tool):
    spec: ToolSpec
    conduct: Conduct
    shape: type[Wire]
    hand: Hand
    limits: Limits
    permission: PermissionPolicy

    async def run(self, call: Call) -> Outcome:
        self.hand.access.call_begins()
        outcome = await self._run(call)
        news, self.hand.news = [*self.hand.keeper.take_news(), *self.hand.news, *self.hand.access.call_ended()], []
        notes = [TextBlock(text=f"[Note from the sandbox: {message}]") for message in news]
        return replace(outcome, content=[*outcome.content, *notes])

    @abstractmethod
    async def _run(self, call: Call) -> Outcome: ...

    def _request(self, call: Call) -> Run:
        """Raises `Invalid`. A null stands for a field that is left out, as some models must send them all."""
        given = {name: value for name, value in call.input.items() if value is not None}
        try:
            arguments = self.shape.model_validate(given).model_dump()
        except ValidationError as error:
            fields = ", ".join(self.shape.model_fields)
            raise Invalid(f"Invalid input: {explain(error.errors())}. {self.spec.name} takes: {fields}.") from None
        return Run(
            **_caller(call),
            tool=self.spec.name,
            input=arguments,
            seconds=self._seconds(arguments["timeout_ms"]) if "timeout_ms" in arguments else _FILE_TOOL_SECONDS,
            journalled=self.conduct.writes,
            variables={},
            acknowledge=call.memo.get(outcomes.COLLECTED),
            directory=call.memo.get(outcomes.DIRECTORY),
            expects_shell=call.memo.get(outcomes.SHELL_ALIVE, False),
        )

    def _seconds(self, timeout_ms: int) -> float:
        if timeout_ms > (most := round(self.limits.max_command_seconds * 1000)):
            raise Invalid(f"Invalid input: timeout_ms: at most {most}. Run a longer job in the background.")
        return timeout_ms / 1000 or self.limits.command_seconds


class Reader(_SandboxTool):
    """It has no effect, so any incarnation may run it, and a second one if the first is lost."""

    async def _run(self, call: Call) -> Outcome:
        try:
            request = self._request(call)
            try:
                return outcomes.of(await self._send(call.scope, request), call)
            except Lost:
                return outcomes.of(await self._send(call.scope, request), call)
        except Lost as lost:
            return outcomes.unanswered(str(lost))
        except (Invalid, CannotStart) as error:
            return Outcome.error(error.message)

    async def _send(self, scope: Scope, request: Run) -> Result:
        with self.hand.in_use():
            return await (await self.hand.ready(scope)).guest.run(request)


class Writer(_SandboxTool):
    """It goes only to the incarnation that the log binds it to, whose journal runs it at most once."""

    async def bind(self, scope: Scope) -> str:
        return (await self.hand.ready(scope)).incarnation

    def bound(self, scope: Scope) -> str | None:
        sandbox = self.hand.current()
        return sandbox.incarnation if sandbox and not sandbox.outdated and self.hand.keeper.is_current else None

    async def _run(self, call: Call) -> Outcome:
        variables = await self.hand.access.placeholders() if call.scope.vault_ids else {}

        async def send(sandbox: Sandbox) -> Outcome:
            if sandbox.outdated:
                return await self._collect(sandbox, call) or outcomes.not_run()
            try:
                request = self._request(call)
                request["variables"] = variables
            except Invalid as error:
                # The server that bound it may have had other limits, and run it.
                return await self._collect(sandbox, call) or Outcome.error(error.message)
            return outcomes.of(await sandbox.guest.run(request), call)

        await self.hand.keeper.wait()
        await self.hand.keeper.catch_up()
        async with self.hand.pause:
            pass
        return await self._settle(call, send, outcomes.not_run())

    async def stop(self, call: Call) -> Outcome:
        unstarted = Outcome.error("Interrupted by the user before it started. It had no effect.")

        async def cancel(sandbox: Sandbox) -> Outcome:
            if not sandbox.outdated:
                return outcomes.of(await sandbox.guest.cancel(_caller(call)), call)
            if call.id in (await sandbox.guest.hello()).running:
                await self.hand.stop()
                return outcomes.interrupted_with_sandbox()
            return await self._collect(sandbox, call) or unstarted

        return await self._settle(call, cancel, unstarted)

    async def _collect(self, sandbox: Sandbox, call: Call) -> Outcome | None:
        result = await sandbox.guest.collect(call.id, self.limits.max_command_seconds)
        return outcomes.of(result, call) if result else None

    async def _settle(self, call: Call, ask: Callable[[Sandbox], Awaitable[Outcome]], unstarted: Outcome) -> Outcome:
        """Asks the call's own incarnation or, if that is gone, what it left behind."""
        fate = "was lost"
        with self.hand.in_use(), self.hand.keeper.writing(call.id, call.binding):
            sandbox = await self.hand.find()
            if sandbox and sandbox.incarnation == call.binding:
                self.hand.uncollected.add(call.id)
                try:
                    outcome = await ask(sandbox)
                except Lost as lost:
                    fate = str(lost)
                else:
                    self.hand.uncollected.discard(call.id)
                    return outcome
        journal = await asyncio.to_thread(salvage.load, self.hand.folder, call.binding or "")
        if journal and call.id not in journal.results:
            return unstarted
        result = journal.results[call.id] if journal else None
        return outcomes.of(result, call) if result else outcomes.unknown(fate)


def _caller(call: Call) -> Caller:
    return Caller(call=call.id, thread=call.scope.thread_id, epoch=call.scope.epoch)
