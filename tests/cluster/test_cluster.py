import base64
import signal
import subprocess
import sys

import pytest

from benchmarks.cluster import EGRESS, trial
from corral.testing import Call, Pause, follow_plan, plan
from tests.features.orders.support import Order
from tests.support.cluster import Cluster, Node
from tests.support.directories import Project, Run
from tests.support.postgres import free_port
from tests.support.server import Session, bash, kinds, only, said, wait_for
from tests.support.teams import outcome, reports, start, team, verdict
from tests.support.workers import Site, ended, results

pytestmark = pytest.mark.timeout(240)


@pytest.fixture(scope="module")
def running(tmp_path_factory, postgres, temporal):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres.new_database(), temporal, EGRESS, each=2) as nodes:
        yield nodes


@pytest.fixture
def cluster(running):
    running.model.script = follow_plan
    return running.start()


def waiting(name):
    """A call that counts its starts, and ends when a file appears."""
    return bash(f"echo ran >> {name}; until [ -e go ]; do sleep 0.05; done; cat {name}")


def release(node, name):
    next(node.data.glob(f"sandboxes/*/*/workspace/{name}")).with_name("go").touch()


def test_features_that_need_the_files_work_through_any_node(cluster):
    store = cluster.beta.memory_stores.create(name="notes")
    cluster.model.script = lambda request: (
        verdict("satisfied") if "submit_verdict" in request.tools else follow_plan(request)
    )
    session = team(cluster, resources=[{"type": "memory_store", "memory_store_id": store.id}])
    task = plan(bash("echo one > a.txt; echo lesson > /mnt/memory/notes/l.md; echo out > /mnt/session/outputs/o.txt"))
    events = session.turn(outcome(plan(start("worker", task))))
    assert reports(events) == ["Done."] and only(events, "span.outcome_evaluation_end")[0].result == "satisfied"
    assert [memory.path for memory in cluster.beta.memory_stores.memories.list(store.id)] == ["/l.md"]
    assert [file.filename for file in cluster.beta.files.list(scope_id=session.id)] == ["o.txt"]

    cut = only(session.turn(plan(bash("echo two > a.txt"))), "user.message")[0].id
    for node in cluster.nodes:
        assert "+two" in cluster.http.get(f"{node.url}{session.path}/diff").text
    fork = Session(cluster, cluster.http.post(f"{session.path}/fork").json()["id"])
    assert cluster.http.post(f"{session.path}/rewind", json={"before_event_id": cut}).is_success
    assert [said(each.do(bash("cat a.txt"))[0]).split()[-1] for each in (session, fork)] == ["one", "two"]

    session.api.delete(fork.id)
    wait_for(lambda: not any(cluster.home.glob(f"hands*/sandboxes/*/{fork.id}")))
    assert cluster.http.post(f"{cluster.of('hands')[0].url}/node", content=b"{}").status_code == 401


def test_an_order_works_on_a_directory(cluster, tmp_path):
    project = Project(tmp_path).write({"a.txt": "one\n"})
    run = Run(cluster, project.path)
    run.sh("echo two >> a.txt")
    project.write({"b.txt": "mine\n"})
    run.bring_in()
    replies = iter([bash("echo no > c.txt"), "Done.", bash("cat b.txt made > c.txt"), "Done."])
    cluster.model.script = lambda request: next(replies)
    order = Order(cluster, session_id=run.id, objective="Join.", setup=["echo set > made"], verify=["grep set c.txt"])
    assert order.settled()["status"] == "verified"
    run.apply()
    assert (project.read("a.txt"), project.read("c.txt")) == ("one\ntwo\n", "mine\nset\n")


def test_a_draining_node_is_not_ready_and_finishes_its_call(cluster):
    session = cluster.session()
    session.send(plan(waiting("drained"), bash("cat drained")))
    (node,) = wait_for(lambda: cluster.holders("drained"))
    node.signal(signal.SIGTERM)
    wait_for(lambda: cluster.http.get(f"{node.url}/readyz").json() == {"status": "draining"})
    release(node, "drained")
    assert [said(result).split()[-1] for result in only(session.settle(), "agent.tool_result")] == ["ran", "ran"]
    node.stop()
    assert node.process.exitcode == 0


def test_previews_and_interrupts_cross_nodes(cluster):
    session, seen = cluster.session(), []
    with session.api.events.stream(session.id, event_deltas=["agent.message"]) as stream:
        session.send(plan(["é" * 9000, Pause()]))
        for event in stream:
            seen.append(event)
            if (
                event.type == "event_delta"
                and "".join(e.delta.content.text for e in only(seen, "event_delta")) == "é" * 9000
            ):
                session.send({"type": "user.interrupt"})
            if event.type == "session.status_idle":
                break
    assert "user.interrupt" in kinds(seen)


def test_a_session_goes_on_from_its_checkpoint_when_its_hands_node_is_lost_and_comes_back(cluster, tmp_path):
    session = cluster.session()
    session.do(bash("echo 1 > saved"))
    session.send(plan(waiting("lost"), bash("echo 2 >> saved; ls; cat saved")))
    (old,) = wait_for(lambda: cluster.holders("lost"))
    old.signal(signal.SIGSTOP)
    _, lost, after = only(session.settle(), "agent.tool_result")
    assert lost.is_error and "unknown" in said(lost) and "saved\n1\n2\n" in said(after) and "lost\n" not in said(after)

    old.signal(signal.SIGCONT)
    wait_for(lambda: not cluster.holders("lost"))
    (new,) = cluster.holders("saved")
    new.stop()
    assert said(session.do(bash("ls; cat saved"))[0]).endswith("]\nsaved\n1\n2\n")

    old.kill()  # A machine with an empty disk takes its address.
    old.data.rename(tmp_path / "disk")
    old.start()
    assert said(session.do(bash("ls; cat saved"))[0]).endswith("]\nsaved\n1\n2\n")


def test_a_call_goes_to_the_hand_that_it_names(cluster, tmp_path):
    site = Site(cluster)
    session = cluster.session(extra_body={"hands": {"db": site.id, "box": cluster.environment().id}})
    session.send(
        plan(bash("touch own"), bash("touch box; ls", hand="box"), bash("touch db; ls", hand="db"), bash("ls"))
    )
    wait_for(lambda: site.work.stats(site.id).depth)
    with site.worker(tmp_path):
        assert results(ended(session))[1:] == ["box", "db", "own"]


def test_a_rolling_restart_fails_no_turn(cluster):
    steps = [[Pause(0.1), bash(f"sleep 0.2; echo {number} >> log")] for number in range(10)]
    sessions = [cluster.session() for _ in range(3)]
    for session in sessions:
        session.send(plan(*steps, Call("read", {"file_path": "log"})))
    for node in cluster.nodes[2:]:
        node.stop()
        node.start()
    for session in sessions:
        results = only(session.settle(), "agent.tool_result")
        assert not any(result.is_error for result in results), [said(result) for result in results]
        assert said(results[-1]).split()[:10] == [str(number) for number in range(10)]


def test_what_is_missing_at_start_is_named_with_its_setting(cluster, tmp_path):
    def complaint(config, **environ):
        (tmp_path / "corral.toml").write_text(config)
        command = [sys.executable, "-m", "corral", "serve", "--role", "brain", "--port", "0", "--data", tmp_path]
        done = subprocess.run(
            [*command, "--config", tmp_path / "corral.toml"], env=environ, capture_output=True, text=True
        )
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    bare = complaint("")
    assert all(name in bare for name in ("`database`", "cluster.temporal", "`blobs`", "SEALING_KEY", "CLUSTER_TOKEN"))
    config = (cluster.home / "corral.toml").read_text().replace(cluster.temporal.address, f"127.0.0.1:{free_port()}")
    assert "cluster.temporal" in complaint(config, **cluster.environ)


def test_a_node_with_another_sealing_key_is_refused(cluster, monkeypatch):
    monkeypatch.setitem(cluster.environ, "CORRAL_SEALING_KEY", base64.b64encode(bytes(32)).decode())
    stranger = Node(cluster, "brain", 9, free_port())
    stranger.launch()
    stranger.process.join(60)
    stranger.stop()
    assert stranger.process.exitcode == 1 and "CORRAL_SEALING_KEY does not hold this cluster's key" in stranger.log()


def test_the_short_trial_finds_no_fault(cluster, postgres, temporal):
    found, _ = trial(cluster, postgres, temporal, sessions=6, rounds=1, think=(0.1, 0.4))
    assert found.calls and (found.lost, found.doubled, found.stuck, found.gaps) == (0, 0, 0, 0)
