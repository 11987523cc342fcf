import random
import time
from collections import Counter
from functools import partial

from corral import server
from tests.features.deployments.support import cron, deploy, runs, slots
from tests.support.clocks import CorralWithClock
from tests.support.receiver import Receiver
from tests.support.server import Corral, wait_for


def test_slots_fire_by_the_wall_clock_and_not_while_paused(clocked):
    api = clocked.beta.deployments
    clocked.set_clock("2027-10-31T00:00Z")  # An hour before Berlin's clocks go back from 03:00 to 02:00.
    made = deploy(clocked, schedule=cron("30 2 * * *", "Europe/Berlin"))
    witness = deploy(clocked, schedule=cron("* * * * *"))

    def arrive(moment):
        clocked.set_clock(f"2027-{moment}Z")
        wait_for(lambda: slots(clocked, witness)[-1:] == [moment[3:].replace("T", " ")])

    arrive("10-31T00:30")
    wait_for(lambda: slots(clocked, made) == ["31 00:30"])
    arrive("10-31T01:30")
    wait_for(lambda: slots(clocked, made) == ["31 00:30", "31 01:30"])
    last = api.retrieve(made.id).schedule.last_run_at
    assert last == runs(clocked, made)[-1].created_at

    assert len(api.pause(made.id).schedule.upcoming_runs_at) == 5
    arrive("11-01T01:31")
    api.run(made.id)
    assert api.unpause(made.id).schedule.last_run_at == last
    arrive("11-01T01:32")
    assert len(slots(clocked, made)) == 2

    clocked.set_clock("2027-10-31T01:00Z")  # A clock that steps back does not bring a slot round again.
    api.update(made.id, schedule=cron("30 1 * * *"))
    clocked.set_clock("2027-10-31T01:30Z")
    time.sleep(0.2)
    arrive("11-05T09:00")  # Of the slots that were missed, only the last is made up for.
    wait_for(lambda: slots(clocked, made)[2:] == ["05 01:30"])

    assert api.update(made.id, schedule=None).schedule is None
    arrive("11-06T09:00")
    assert len(slots(clocked, made)) == 3
    api.archive(witness.id)


def test_a_lasting_error_pauses_a_schedule_and_says_why(clocked):
    clocked.set_clock("2027-01-01T00:30Z")
    beta, hourly = clocked.beta, partial(deploy, clocked, schedule=cron("0 * * * *"))
    environments = [clocked.environment() for _ in range(2)]
    vaults = [beta.vaults.create(display_name="vault") for _ in range(2)]
    file = beta.files.upload(file=("a", b"1"))
    store = beta.memory_stores.create(name="lessons")
    broken = {
        "memory_store_archived_error": hourly(resources=[{"type": "memory_store", "memory_store_id": store.id}]),
        "environment_archived_error": hourly(environment=environments[0]),
        "environment_not_found_error": hourly(environment=environments[1]),
        "vault_archived_error": hourly(vault_ids=[vaults[0].id]),
        "vault_not_found_error": hourly(vault_ids=[vaults[1].id]),
        "file_not_found_error": hourly(resources=[{"type": "file", "file_id": file.id}]),
    }
    beta.environments.archive(environments[0].id)
    beta.environments.delete(environments[1].id)
    beta.vaults.archive(vaults[0].id)
    beta.vaults.delete(vaults[1].id)
    beta.files.delete(file.id)
    beta.memory_stores.archive(store.id)

    with Receiver() as receiver:
        endpoint = receiver.subscribe(clocked, "deployment.*", "deployment_run.*")
        for error, deployment in broken.items():
            assert beta.deployments.run(deployment.id).error.type == error
            assert beta.deployments.retrieve(deployment.id).status == "active"
        clocked.set_clock("2027-01-01T01:00Z")
        wait_for(lambda: len(receiver.seen) == 3 * len(broken))
        clocked.http.delete(f"/v1/webhook_endpoints/{endpoint['id']}")
    sent = Counter(each.data["type"] for each in receiver.seen)
    assert sent == dict.fromkeys(["deployment_run.started", "deployment_run.failed", "deployment.paused"], len(broken))

    for error, deployment in broken.items():
        assert beta.deployments.retrieve(deployment.id).paused_reason.error.type == error
        assert [(run.error.type, run.session_id) for run in runs(clocked, deployment)] == [(error, None)] * 2
        assert not list(beta.sessions.list(agent_id=deployment.agent.id))


def test_schedules_that_are_due_together_each_start_one_session_across_crashes(tmp_path, database_url):
    rng = random.Random(6)
    with CorralWithClock(tmp_path, database=database_url) as corral:
        corral.set_clock("2027-01-01T00:30Z")
        agent, environment = corral.agent(tools=()), corral.environment()
        made = [deploy(corral, agent, environment, schedule=cron("0 1 * * *")).id for _ in range(40)]
        corral.set_clock("2027-01-01T01:00Z")
        for _ in range(2):
            time.sleep(rng.uniform(0.05, 0.15))
            corral.crash()
            corral.start()
        wait_for(lambda: len(corral.beta.deployment_runs.list(limit=100).data) >= len(made))
        wait_for(lambda: not corral.http.get("/v1/server").json()["busy"])

        sessions = {each.id: each.deployment_id for each in corral.beta.sessions.list(limit=100)}
        assert sorted(sessions.values()) == sorted(made)
        assert {run.session_id: run.deployment_id for run in corral.beta.deployment_runs.list(limit=100)} == sessions


def _exit_when_idle():
    server.serve = partial(server.serve, exit_when_idle=1)


def test_a_server_that_exits_when_idle_stays_for_a_schedule(tmp_path):
    with Corral(tmp_path, prepare=_exit_when_idle) as corral:
        made = deploy(corral, schedule=cron("0 3 29 2 *"))
        corral.process.join(1.6)
        assert corral.process.is_alive()
        corral.beta.deployments.pause(made.id)
        corral.process.join(20)
        assert corral.process.exitcode == 0
        corral.prepare = None
