"""A brain's stand-ins for the tools, gates and jobs that have to run beside a session's files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

from corral.cluster.directory import Directory
from corral.cluster.protocol import Answer, CheckGates, OfferTools, RunJob, ToolCard, UseTool
from corral.domain.errors import NotFound
from corral.domain.events import KINDS
from corral.domain.events.calls import Use
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features import Feature
from corral.ports import EVERY_STOP, Call, Offer, Outcome, Tool, Verdict
from corral.store import Store, homes
from corral.store.jobs import DueJob


def stand_in(resident: Sequence[Feature], directory: Directory, store: Store) -> Feature:
    jobs = [
        replace(job, run=partial(_run_job, directory, store)) if job.at_hands else job
        for feature in resident
        for job in feature.jobs
    ]
    return Feature(toolsets=[_Toolset(directory)], gates=[_Gates(directory)], jobs=jobs)


class _Toolset:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        question = OfferTools(thread_id=scope.thread_id, epoch=scope.epoch, profile=profile)
        answer = await self._directory.ask(scope.workspace_id, scope.session_id, question)
        return Offer([_Tool(card, self._directory) for card in answer.tools], answer.text or "", answer.events)


class _Tool(Tool):
    def __init__(self, card: ToolCard, directory: Directory) -> None:
        self.spec, self.conduct = card.spec, card.conduct
        self.permission, self.deferrable = card.permission, card.deferrable
        self._logged_as, self._directory = card.logged_as, directory

    def use(self, **fields: Any) -> Use:
        return cast(type[Use], KINDS[self._logged_as])(name=self.spec.name, **fields)

    async def bind(self, scope: Scope) -> str:
        return (await self._ask("bind", scope)).text or ""

    async def run(self, call: Call) -> Outcome:
        return await self._finish("run", call)

    async def stop(self, call: Call) -> Outcome:
        return await self._finish("stop", call)

    async def _finish(self, how: Literal["run", "stop"], call: Call) -> Outcome:
        answer = await self._ask(
            how, call.scope, call_id=call.id, input=call.input, binding=call.binding, memo=call.memo
        )
        return Outcome(answer.content, answer.is_error, answer.memo, answer.events)

    async def _ask(self, ask: Literal["bind", "run", "stop"], scope: Scope, **about: Any) -> Answer:
        question = UseTool(ask=ask, thread_id=scope.thread_id, epoch=scope.epoch, tool=self.spec.name, **about)
        return await self._directory.ask(scope.workspace_id, scope.session_id, question)


class _Gates:
    """All of them as one, since only the node knows which have anything to do."""

    name = "hands"

    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    def stops(self, scope: Scope) -> frozenset[str]:
        return EVERY_STOP

    async def check(self, scope: Scope, stop: str) -> Verdict:
        question = CheckGates(thread_id=scope.thread_id, epoch=scope.epoch, stop=stop)
        return Verdict(events=(await self._directory.ask(scope.workspace_id, scope.session_id, question)).events)


async def _run_job(directory: Directory, store: Store, job: DueJob) -> None:
    if await store.read(job.workspace_id, partial(homes.get, session_id=job.key)):
        try:
            await directory.ask(job.workspace_id, job.key, RunJob(job=job))
        except NotFound:  # The session is deleted, and its node is gone. If that comes back, it sweeps up.
            await store.write(job.workspace_id, partial(homes.forget, session_id=job.key))
