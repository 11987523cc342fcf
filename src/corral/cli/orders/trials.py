"""Running orders side by side: each way of running one is an arm, and each run of an arm is a trial."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from corral.cli import local_model, sessions
from corral.cli.client import Client, Refused, blaming
from corral.cli.launch import Launch
from corral.cli.orders import ORDERS, running
from corral.cli.orders.file import OrderFile
from corral.cli.resources import agents
from corral.cli.sessions import Session
from corral.domain.json import JsonObject

Start = Literal["fresh", "continued", "handoff"]

_POLL_SECONDS = 0.2
_LABEL = {"corral.eval": "trial"}  # And no directory, so that `-c` never continues one.


@dataclass(frozen=True)
class Trial:
    session_id: str
    work_order_id: str
    status: str
    reason: str | None
    cost_usd: float
    tokens: int
    seconds: float
    resets: int
    stopped_early: bool
    """The model ended its turn, at least once, with the checks still failing."""


@dataclass
class Arm:
    file: OrderFile
    model: str
    policy: str | None
    start: Start
    trials: list[Trial] = field(default_factory=list)


class Bench:
    """Makes the sessions of trials. What they share, such as the copy of the directory, is sent once."""

    def __init__(self, client: Client, source: Session | None, budget_tokens: int | None) -> None:
        self._client, self._source, self._budget_tokens = client, source, budget_tokens
        self._fields: dict[int, JsonObject] = {}

    def prepare(self, file: OrderFile, flags: Launch) -> str:
        """Returns the model that the order runs on by default."""
        if self._source:
            return self._source.model
        fields = flags.fields(self._client, agents.definition(flags.agent), file.order.objective)
        # A trial that could write to memory would teach the next one.
        resources = [resource | {"access": "read_only"} for resource in fields["resources"]]
        self._fields[id(file)] = fields | {"resources": resources, "metadata": _LABEL}
        agent = fields["agent"]
        return str(agent.get("model") or self._client.get(f"/v1/agents/{agent['id']}")["model"]["id"])

    def check(self, arms: Sequence[Arm]) -> None:
        """Finds a mistyped model or policy before any trial is paid for."""
        for model in dict.fromkeys(arm.model for arm in arms):
            local_model.prepare(model)
        session = self._session(arms[0])
        with blaming(None), self._deleted_if_refused(session):
            for arm in {(arm.model, arm.policy): arm for arm in arms}.values():
                self._equip(session, arm)
        self._client.delete(session.path)

    def start(self, arm: Arm) -> tuple[Session, str]:
        session = self._session(arm)
        with blaming(arm.file.path), self._deleted_if_refused(session):
            self._equip(session, arm)
            order = arm.file.order.model_dump(mode="json") | {"on_ask": "fail"}  # Nobody is there to answer.
            return session, running.post(session, order)["id"]

    def _equip(self, session: Session, arm: Arm) -> None:
        wanted = {"policy": arm.policy, "budget_tokens": self._budget_tokens}
        context = (session.record["agent"].get("context") or {}) | {key: new for key, new in wanted.items() if new}
        self._client.post(session.path, {"agent": {"model": arm.model, "context": context or None}})

    @contextmanager
    def _deleted_if_refused(self, session: Session) -> Iterator[None]:
        try:
            yield
        except Refused:
            self._client.delete(session.path)
            raise

    def _session(self, arm: Arm) -> Session:
        if not self._source:
            return sessions.create(self._client, self._fields[id(arm.file)])
        route, goal = ("handoff", {"goal": arm.file.order.objective}) if arm.start == "handoff" else ("fork", {})
        made = self._client.post(f"{self._source.path}/{route}", goal | {"metadata": _LABEL})
        return sessions.fetch(self._client, made["id"])


def run(bench: Bench, arms: Sequence[Arm], *, runs: int, jobs: int) -> Generator[tuple[Arm, Trial], None, None]:
    """Arms take turns, so that a provider's bad hour falls on all alike. Leaving early stops the trials that run."""
    waiting = [arm for _ in range(runs) for arm in arms]
    active: list[tuple[Arm, Session, str]] = []
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                arm = waiting.pop(0)
                active.append((arm, *bench.start(arm)))
            time.sleep(_POLL_SECONDS)
            for arm, session, order_id in list(active):
                if trial := _result(arm, session, order_id):
                    active.remove((arm, session, order_id))
                    arm.trials.append(trial)
                    yield arm, trial
    finally:
        for _, session, _ in active:
            session.refreshed().stop()


def _result(arm: Arm, session: Session, order_id: str) -> Trial | None:
    order = session.client.get(f"{ORDERS}/{order_id}")
    if not (receipt := order["receipt"]):
        return None
    since = {"types[]": "corral.context_compacted", "created_at[gte]": order["created_at"]}
    spent = receipt["spent"]
    # A handoff's summary was paid for before the order began.
    summary = session.record["corral"]["cost_usd"] if arm.start == "handoff" else 0
    return Trial(
        session_id=session.id,
        work_order_id=order_id,
        status=order["status"],
        reason=order["reason"],
        cost_usd=spent["cost_usd"] + summary,
        tokens=spent["input_tokens"] + spent["output_tokens"],
        seconds=receipt["seconds"],
        resets=sum(1 for event in session.history(**since) if event["through"]),
        stopped_early=any(not attempt["passed"] for attempt in receipt["attempts"]),
    )
