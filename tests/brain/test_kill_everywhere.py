"""Kills a real server at every commit and dispatch point of one turn, a different point each time."""

import itertools
import os
import signal
from contextlib import suppress
from functools import partial, wraps

import anthropic
import pytest

from corral.brain.calls import Calls
from corral.models import Models
from corral.store.sqlite import SqliteStore
from corral.testing import Call, follow_plan, plan
from tests.support.server import Corral, bash, message, only, said, wait_for
from tests.support.teams import outcome, reports, start, verdict

TASK = [
    ["First.", bash("echo one >> effects; echo first-result"), Call("read", {"file_path": "/workspace/effects"})],
    [Call("edit", {"file_path": "/workspace/effects", "old_string": "one", "new_string": "one two"})],
    [bash("echo three >> effects; echo third-result"), bash("cat effects")],
]


def doom(fuse):
    """Runs in the server. Each point counts down the number in the file. At zero it writes its name there, and dies.

    A point follows each commit and each effect. Dying anywhere up to the next one would leave the same state.
    """

    def reach(name):
        if (left := fuse.read_text()) == "0":
            fuse.write_text(name)
            os.kill(os.getpid(), signal.SIGKILL)
        if left.isdigit():
            fuse.write_text(str(int(left) - 1))

    def follow(owner, method, did_something=lambda _: True):
        original = getattr(owner, method)

        @wraps(original)
        async def followed(self, *args, **kwargs):
            result = await original(self, *args, **kwargs)
            if did_something(self):
                reach(f"after {method}")
            return result

        setattr(owner, method, followed)

    rows_written = [0]

    def changed_rows(store):
        rows_written.append(store._writer.driver.total_changes)
        return rows_written[-1] > rows_written[-2]

    follow(SqliteStore, "write", changed_rows)
    for owner, method in ((Models, "ask"), (Calls, "bind"), (Calls, "run")):
        follow(owner, method)


def killed_everywhere(corral, fuse, new_session, event):
    """Yields each session once its turn has been finished by a second server."""
    for point in itertools.count():
        session = new_session()
        wait_for(lambda: not corral.http.get("/v1/server").json()["busy"])
        fuse.write_text(str(point))
        send = partial(session.api.events.send, session.id, events=[event])
        keyed, acknowledged = {"extra_headers": {"Idempotency-Key": session.id}}, []
        with suppress(anthropic.APIConnectionError), session.api.events.stream(session.id) as stream:
            acknowledged += [each.id for each in send(**keyed).data]
            with suppress(Exception):
                for each in stream:
                    acknowledged.append(each.id)
                    if each.type == "session.status_idle":
                        wait_for(lambda: not corral.http.get("/v1/server").json()["busy"])
                        break
        if (death := fuse.read_text()).isdigit():
            fuse.write_text("")
            return
        print(point, death)
        corral.process.join()
        corral.start()
        send(**keyed)  # A client that heard nothing sends again.
        history = session.settle()
        assert history[-1].stop_reason.type == "end_turn"
        assert set(acknowledged) <= {each.id for each in history} and len(only(history, event["type"])) == 1
        yield session, history, death
        session.api.delete(session.id)


@pytest.fixture
def doomed(tmp_path):
    (fuse := tmp_path / "fuse").touch()
    with Corral(tmp_path, prepare=partial(doom, fuse)) as corral:
        yield corral, partial(killed_everywhere, corral, fuse)


@pytest.mark.timeout(600)
def test_the_turn_finishes_with_no_effect_doubled_and_nothing_lost(doomed):
    (corral, runs), deaths = doomed, []
    new_session = partial(corral.session, corral.agent(), corral.environment())
    for _, history, death in runs(new_session, message(plan(*TASK))):
        deaths.append(death)
        assert [said(event) for event in only(history, "agent.message")] == ["First.", "Done."]
        first, read, _, third, effects = results = only(history, "agent.tool_result")
        assert not any(result.is_error for result in results), [said(each) for each in results]
        real = [said(each).strip() for each in (first, read, third, effects)]
        assert real == ["first-result", "one", "third-result", "one two\nthree"]
    assert len(deaths) > 20 and len(set(deaths)) >= 4, deaths


@pytest.mark.timeout(600)
def test_delegation_and_grading_finish_with_no_child_doubled_and_no_report_lost(doomed):
    (corral, runs), deaths = doomed, 0
    corral.model.script = lambda request: (
        verdict("satisfied") if "submit_verdict" in request.tools else follow_plan(request)
    )
    task = outcome(plan([start("worker", plan("One.")), start("worker", plan("Two."))]))
    worker = corral.agent(name="worker", tools=[])
    lead = corral.agent(tools=[], multiagent={"type": "coordinator", "agents": [worker.id]})
    for session, history, _ in runs(partial(corral.session, lead, corral.environment()), task):
        deaths += 1
        threads = corral.http.get(f"{session.path}/threads", params={"include": "corral"}).json()["data"]
        assert [thread["corral"]["role"] for thread in threads] == ["primary", "member", "member", "grader"]
        assert sorted(reports(history)) == ["One.", "Two."]
        assert len(only(history, "session.status_idle")) == 1, "the session idles only at the very end"
        assert [event.result for event in only(history, "span.outcome_evaluation_end")] == ["satisfied"]
    assert deaths > 20
