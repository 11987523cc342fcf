"""The author's side: a gate that hands the work to a new grader. The thread waits, and the grade comes as input."""

from functools import partial

from corral.api.core import Core
from corral.context import Transcript
from corral.context.units import abridged, text_of
from corral.domain import clock
from corral.domain.blocks import TextBlock
from corral.domain.events.outcomes import EvaluationEnd, EvaluationOngoing, EvaluationStart, OutcomeDefined
from corral.domain.events.threads import MessageReceived, Posted, ThreadCreated
from corral.domain.ids import new_id
from corral.domain.scope import Scope
from corral.features.outcomes.grader import Round, assignment
from corral.ports import TURN_ENDS, Job, Verdict
from corral.store import Tx, jobs, outcomes, sessions
from corral.store.append import announce
from corral.store.jobs import DueJob

HEARTBEAT_SECONDS = 30
MOST_FILES_NAMED = 100
LAST_MESSAGE_TOKENS = 4000

_HEARTBEAT = "outcome_heartbeat"
_UNGRADED = {
    "interrupted": "The user interrupted the work.",
    "refusal": "The agent's model refused to go on.",
    "retries_exhausted": "The work ended with an error before it could be graded.",
}


class Review:
    name = "outcome"

    def __init__(self, core: Core, grader_model: str | None) -> None:
        self._core, self._grader_model = core, grader_model
        self.heartbeat = Job(_HEARTBEAT, self._beat)

    def stops(self, scope: Scope) -> frozenset[str]:
        if scope.parent_id:
            return frozenset()
        # An outcome can be taken and interrupted in one commit, so before the picture shows it.
        return TURN_ENDS - {"asked"} if self._core.pictures.current(scope).outcome else frozenset({"interrupted"})

    async def check(self, scope: Scope, stop: str) -> Verdict:
        transcript = self._core.pictures.current(scope)
        if not (outcome := transcript.outcome):
            return Verdict()
        start = EvaluationStart(outcome_id=outcome.outcome_id, iteration=transcript.revisions)
        about = start.model_dump(include={"outcome_id", "iteration"})
        if stop in _UNGRADED:
            result = "interrupted" if stop == "interrupted" else "failed"
            grade = {"outcome_evaluation_start_id": "", "result": result, "explanation": _UNGRADED[stop]}
            return Verdict(events=[EvaluationEnd.model_validate(about | grade)])
        this_round = Round(**about, start_id=start.id, is_last=start.iteration + 1 >= outcome.max_iterations)
        grader, thread_id = assignment(scope.session_agent, self._grader_model, this_round), new_id("sthr")
        case = MessageReceived(
            from_session_thread_id=scope.thread_id,
            content=[TextBlock(text=await self._case(scope, outcome, transcript))],
        )
        await self._core.store.write(scope.workspace_id, partial(_beat_later, session_id=scope.session_id))
        created = ThreadCreated(session_thread_id=thread_id, agent_name=grader.agent.name, assignment=grader)
        return Verdict(
            events=[start, EvaluationOngoing(**about), created, Posted(to_session_thread_id=thread_id, events=(case,))]
        )

    async def _case(self, scope: Scope, outcome: OutcomeDefined, transcript: Transcript) -> str:
        """Of the author's context it has only the last message, which may be the whole deliverable."""
        changed = await self._core.checkpoints.changed(scope.workspace_id, scope.session_id)
        more = [f"and {len(changed) - MOST_FILES_NAMED} more"] if len(changed) > MOST_FILES_NAMED else []
        parts = {
            "task": outcome.description,
            "rubric": outcome.rubric.content,
            "changed_files": "\n".join([*changed[:MOST_FILES_NAMED], *more]),
            "authors_last_message": abridged(
                "".join(text_of(step.reply) for step in transcript.window.steps()[-1:]), LAST_MESSAGE_TOKENS
            ),
        }
        return "\n\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items() if text)

    async def _beat(self, job: DueJob) -> None:
        def beat(tx: Tx) -> None:
            for graded in (each for each in outcomes.of(tx, job.key) if each.result == "evaluating"):
                if (status := sessions.lock(tx, job.key).status) != "terminated":
                    _beat_later(tx, job.key)
                if status == "running" and graded in outcomes.of(tx, job.key):
                    announce(tx, job.key, [EvaluationOngoing(outcome_id=graded.outcome_id, iteration=graded.iteration)])

        await self._core.store.write(job.workspace_id, beat)


def _beat_later(tx: Tx, session_id: str) -> None:
    jobs.schedule(tx, _HEARTBEAT, session_id, due_at=clock.now() + HEARTBEAT_SECONDS * clock.SECOND)
