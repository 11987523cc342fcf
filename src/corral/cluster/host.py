"""A hands node's side: it runs the tools, gates and jobs that need a session's files, for brains elsewhere."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Sequence
from functools import partial

import structlog
from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from fastapi.responses import StreamingResponse

from corral.api.core import Core
from corral.brain import gates
from corral.brain.waking import scope_of
from corral.cluster import protocol
from corral.cluster.directory import Moved
from corral.cluster.protocol import (
    Answer,
    CheckGates,
    ForThread,
    OfferTools,
    Request,
    RunJob,
    ToolCard,
    UseTool,
    packed,
)
from corral.cluster.tenancy import Tenancy
from corral.domain.errors import CorralError, Invalid, Unavailable
from corral.domain.events import Event
from corral.domain.events.calls import CallPlan
from corral.domain.events.model import Notice
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features import Feature
from corral.models.lru import Lru
from corral.operations.cleanup import DESTROY_HANDS
from corral.ports import Call, Tool
from corral.store import Tx, homes, sessions, threads
from corral.store.threads import ThreadRow

REMEMBERED = 1000

_TAKEN = "Another brain has taken the thread."

logger = structlog.get_logger()


class Host:
    def __init__(
        self, core: Core, resident: Sequence[Feature], tenancy: Tenancy, token: str, pulse_seconds: float
    ) -> None:
        self._core, self._tenancy, self._token, self._pulse_seconds = core, tenancy, token, pulse_seconds
        self._toolsets = [toolset for feature in resident for toolset in feature.toolsets]
        self._gates = [gate for feature in resident for gate in feature.gates]
        self._jobs = {job.kind: job for feature in resident for job in feature.jobs if job.at_hands}
        self._offered = Lru[tuple[int, dict[str, Tool]]](REMEMBERED)
        self._working: dict[asyncio.Task[str], Request] = {}
        self.routes = APIRouter(include_in_schema=False)
        self.routes.add_api_route(protocol.PATH, self._receive, methods=["POST"])

    async def _receive(self, http: HttpRequest) -> Response:
        if not hmac.compare_digest(http.headers.get(protocol.TOKEN_HEADER, "").encode(), self._token.encode()):
            return Response(status_code=401)
        return StreamingResponse(self._pulsing(Request.model_validate_json(await http.body())))

    async def _pulsing(self, request: Request) -> AsyncIterator[bytes]:
        """A brain that hangs up cancels the work, as it would in one process."""
        work = asyncio.create_task(self._reply(request))
        self._working[work] = request
        work.add_done_callback(self._working.pop)
        try:
            while not (await asyncio.wait([work], timeout=self._pulse_seconds))[0]:
                yield b"\n"
            yield (Answer(error=_TAKEN).model_dump_json() if work.cancelled() else work.result()).encode()
        finally:
            _cancel_once(work)

    async def _reply(self, request: Request) -> str:
        try:
            return (await self._answer(request)).model_dump_json()
        except Moved:
            answer = Answer(moved=True)
        except CorralError as error:
            answer = Answer(error=error.message, retry=isinstance(error, Unavailable))
        except Exception as error:  # Its text could hold a secret.
            logger.exception("unexpected error", session_id=request.session_id)
            answer = Answer(
                error=f"A hands node ran into an internal error ({type(error).__name__}). Its log has the details."
            )
        return answer.model_dump_json()

    async def _answer(self, request: Request) -> Answer:
        store, question = self._core.store, request.question
        workspace_id, session_id = request.workspace_id, request.session_id
        # A call that is bound here has to run here, even while the node drains.
        async with self._tenancy.serving(workspace_id, session_id, may_leave=question.ask == "offer"):
            if isinstance(question, RunJob):
                await self._jobs[question.job.kind].run(question.job)
                if question.job.kind == DESTROY_HANDS:
                    await store.write(workspace_id, partial(homes.forget, session_id=session_id))
                return Answer()
            scope, thread = await store.read(workspace_id, partial(_scope, session_id, question))
            await self._end_earlier_work(scope)
            async with self._core.pictures.following(scope, thread):
                return await self._for_thread(scope, question)

    async def _end_earlier_work(self, scope: Scope) -> None:
        """A frozen brain never hangs up, so its setup or verification would run beside its successor's."""
        earlier = [
            work
            for work, request in self._working.items()
            if isinstance(asked := request.question, ForThread)
            and (request.session_id, asked.thread_id) == (scope.session_id, scope.thread_id)
            and asked.epoch < scope.epoch
        ]
        for work in earlier:
            _cancel_once(work)
        if earlier:
            await asyncio.wait(earlier)

    async def _for_thread(self, scope: Scope, question: OfferTools | UseTool | CheckGates) -> Answer:
        if isinstance(question, OfferTools):
            tools, prompt, events = await self._offer(scope, question.profile)
            return Answer(tools=[*map(_card, tools.values())], text=prompt, packed_events=packed(events))
        if isinstance(question, CheckGates):
            return Answer(packed_events=packed(await self._check(scope, question.stop)))
        tool, notices = await self._tool(scope, question.tool)
        if question.ask == "bind":
            binding = await tool.bind(scope)
            self._tenancy.expect_call(scope)
            return Answer(text=binding)
        call = Call(question.call_id, question.input, scope, question.binding, question.memo)
        outcome = await (tool.run(call) if question.ask == "run" else tool.stop(call))
        assert outcome.effect is None, "a transactional tool runs in its brain"
        self._tenancy.call_ended(scope)
        logged = packed([*notices, *outcome.events])
        return Answer(content=list(outcome.content), is_error=outcome.is_error, memo=outcome.memo, packed_events=logged)

    async def _offer(self, scope: Scope, profile: Profile) -> tuple[dict[str, Tool], str, list[Event]]:
        offers = [await toolset.offer(scope, profile) for toolset in self._toolsets]
        tools: dict[str, Tool] = {}
        for tool in (tool for offer in offers for tool in offer.tools):
            tools.setdefault(tool.spec.name, tool)
        self._offered.put((scope.session_id, scope.thread_id), (scope.epoch, tools))
        prompt = "\n\n".join(offer.prompt for offer in offers if offer.prompt)
        return tools, prompt, [event for offer in offers for event in offer.events]

    async def _tool(self, scope: Scope, name: str) -> tuple[Tool, list[Event]]:
        """After a move or a restart the tools are offered anew, and the notices of that offer must not be lost."""
        epoch, tools = self._offered.get((scope.session_id, scope.thread_id)) or (None, {})
        notices: list[Event] = []
        transcript = self._core.pictures.current(scope)
        if epoch != scope.epoch and transcript.setup:
            tools, _, notices = await self._offer(scope, transcript.setup.profile)
        if name not in tools:
            raise Invalid(f"The tool {name} is no longer available.")
        return tools[name], transcript.lasting.news(notices)

    async def _check(self, scope: Scope, stop: str) -> list[Event]:
        events: list[Event] = []
        for gate in self._gates:
            if stop in gates.stops([gate], scope)[gate.name]:
                events += await gates.check(self._gates, gate.name, scope, stop)
            if any(isinstance(event, Notice) for event in events):  # It sends the thread back to work.
                break
        return events


def _cancel_once(work: asyncio.Task[str]) -> None:
    """A second cancellation would cut its clean-up short."""
    if not work.cancelling():
        work.cancel()


def _scope(session_id: str, question: ForThread, tx: Tx) -> tuple[Scope, ThreadRow]:
    thread = threads.get(tx, session_id, question.thread_id)
    if thread.epoch != question.epoch:
        raise Invalid(_TAKEN)
    return scope_of(tx, sessions.get(tx, session_id), thread), thread


def _card(tool: Tool) -> ToolCard:
    plan = CallPlan(tool=tool.spec.name, conduct=tool.conduct)
    logged_as = tool.use(input={}, evaluated_permission="allow", private=plan).type
    return ToolCard(
        spec=tool.spec,
        conduct=tool.conduct,
        permission=tool.permission,
        deferrable=tool.deferrable,
        logged_as=logged_as,
    )
