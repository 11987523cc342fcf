"""Binding, running and stopping tool calls. Whatever goes wrong, a call gets a result."""

from collections.abc import Awaitable, Callable

from corral.blobs import Blobs
from corral.blobs.media import stow
from corral.brain.faults import describe
from corral.brain.journal import Report
from corral.brain.pictures import Picture
from corral.brain.state import OpenCall
from corral.brain.toolbox import Toolbox
from corral.domain.blocks import TextBlock
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.calls import CallBound
from corral.domain.scope import Scope
from corral.ports import Call, Outcome, Tool


class Calls:
    def __init__(self, blobs: Blobs, scope: Scope, toolbox: Toolbox, picture: Picture) -> None:
        self._blobs, self._scope, self._toolbox, self._picture = blobs, scope, toolbox, picture

    async def bind(self, call_id: str) -> Report:
        call = self._open(call_id)
        try:
            binding = await (await self._tool(call)).bind(self._scope)
        except Exception as error:
            return Report(self._failed(call, error))
        return Report([CallBound(tool_use_id=call_id, binding=binding, epoch=self._scope.epoch)])

    async def run(self, call_id: str) -> Report:
        return await self._finish(self._open(call_id), lambda tool, call: tool.run(call))

    async def stop(self, call_id: str) -> Report:
        return await self._finish(self._open(call_id), lambda tool, call: tool.stop(call))

    async def _finish(self, call: OpenCall, how: Callable[[Tool, Call], Awaitable[Outcome]]) -> Report:
        memo = self._picture.state.memos.get(call.conduct.lane or "", {})
        request = Call(call.id, call.use.arguments, self._scope, call.bound.binding if call.bound else None, memo)
        try:
            outcome = await how(await self._tool(call), request)
            content = await stow(self._blobs, self._scope.workspace_id, outcome.content)
        except Exception as error:
            return Report(self._failed(call, error))
        result = call.use.result(content=content, is_error=outcome.is_error, private=outcome.memo)
        return Report([*outcome.events, result], outcome.effect, lambda error: self._failed(call, error))

    def _open(self, call_id: str) -> OpenCall:
        call = self._picture.state.call(call_id)
        assert call, "`decide` names only open calls"
        return call

    async def _tool(self, call: OpenCall) -> Tool:
        name = call.use.private.runner
        if name not in self._toolbox.tools and (setup := self._picture.transcript.setup):
            await self._toolbox.refresh(setup.profile, self._picture)
        if name not in self._toolbox.tools:
            raise Invalid(f"The tool {name} is no longer available.")
        return self._toolbox.tools[name]

    def _failed(self, call: OpenCall, error: Exception) -> list[Event]:
        return [call.use.result(content=[TextBlock(text=describe(error, self._scope))], is_error=True)]
