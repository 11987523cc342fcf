"""The official SDK's worker, unchanged."""

import os
import signal

import pytest

from corral.features.workers import leases
from corral.testing import Call, follow_plan, plan
from tests.support.server import Corral, bash, only, said, wait_for
from tests.support.skills import custom, read, upload
from tests.support.teams import outcome, reports, start, verdict
from tests.support.terminal import Shell
from tests.support.workers import Site, ended, results


def impatient():
    leases.UNUSED_SECONDS = 0


@pytest.fixture(scope="module")
def corral(tmp_path_factory):
    config = '[workers]\nlease_seconds = 3\n[roles]\ngrader = "scripted-responses"'
    with Corral(tmp_path_factory.mktemp("corral"), config, prepare=impatient) as running:
        yield running


def test_tools_memory_skills_children_and_graders_work_with_no_sandbox_here(corral, tmp_path):
    site, store = Site(corral), corral.beta.memory_stores.create(name="notes")
    corral.beta.memory_stores.memories.create(store.id, path="/known.md", content="remembered")
    helper = corral.agent(name="helper")
    roster = {"type": "coordinator", "agents": [helper.id]}
    agent = corral.agent(skills=[custom(upload(corral, "rounding"))], multiagent=roster)
    session = site.session(agent, resources=[{"type": "memory_store", "memory_store_id": store.id}])

    def script(request):
        if request.model != "scripted-responses":
            return follow_plan(request)
        return verdict("satisfied", request.results[0]) if request.results else read("a.txt")

    corral.model.script = script
    steps = plan(
        [Call("write", {"file_path": "a.txt", "content": "one"}), read("skills/rounding/SKILL.md")],
        Call("edit", {"file_path": "a.txt", "old_string": "one", "new_string": "two"}),
        [Call("glob", {"pattern": "*.txt"}), Call("grep", {"pattern": "tw.", "path": "a.txt"})],
        bash("cat /mnt/memory/notes/known.md; echo learnt > /mnt/memory/notes/new.md"),
        start("helper", plan(bash("echo child > b.txt"), "Written.")),
    )
    with site.worker_with_memory(tmp_path):
        session.send(steps)
        events = ended(session)
        saved = wait_for(lambda: corral.beta.memory_stores.memory_versions.list(store.id, session_id=session.id).data)
        session.send(outcome())
        graded = only(ended(session, 2), "span.outcome_evaluation_end")

    _, skill, _, found, matched, remembered, _ = results(events)
    assert "half to even" in skill and "a.txt" in found and "two" in matched and remembered == "remembered"
    assert [version.path for version in saved] == ["/new.md"]
    assert (tmp_path / "b.txt").read_text() == "child\n" and reports(events) == ["Written."]
    assert [(each.result, each.explanation) for each in graded] == [("satisfied", "two")]
    system = corral.model.requests[0].system
    assert "skills/rounding/SKILL.md" in system and "/mnt/memory/notes" in system and "/workspace" not in system
    assert not list(corral.data.glob(f"sandboxes/**/{session.id}"))


def test_a_dead_workers_call_is_not_run_again_and_the_next_worker_goes_on(corral, tmp_path):
    site = Site(corral)
    session = site.session()
    session.send(plan(bash("echo ran >> count; echo $$ > pid; exec sleep 60"), bash("cat count")))
    with site.worker(tmp_path):
        shell = int(wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    os.kill(shell, signal.SIGKILL)
    wait_for(lambda: site.state(session) == "queued")
    with site.worker(tmp_path, max_idle=0.1):
        lost, count = only(ended(session), "user.tool_result")
        wait_for(lambda: site.state(session) == "stopped")
    assert lost.is_error and "unknown" in said(lost) and said(count).strip() == "ran"


def test_an_interrupt_stops_the_command_on_the_worker(corral, tmp_path):
    site = Site(corral)
    session = site.session()
    session.send(plan(bash("touch started; sleep 60")))
    with site.worker(tmp_path):
        wait_for((tmp_path / "started").exists)
        session.send({"type": "user.interrupt"}, plan(bash("echo free", restart=True)))
        interrupted, next_one = results(ended(session, 2))
    assert "Interrupted" in interrupted and "free" in next_one


def test_a_session_that_is_never_used_does_not_keep_a_worker_from_the_others(corral, tmp_path):
    site = Site(corral)
    unused, session = site.session(), site.session()
    session.send(plan(bash("echo served")))
    cli = Shell.under(tmp_path, "").setting(CORRAL_URL=corral.url, CORRAL_API_KEY=corral.key)
    with site.worker(tmp_path):
        assert cli("attach", session.id).stdout == "Done.\n"  # It does not take the wait for a question.
        assert results(ended(session)) == ["served"] and site.state(unused) == "stopped"
