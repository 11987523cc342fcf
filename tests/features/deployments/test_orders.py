import pytest

from corral.testing import Call, plan
from tests.features.deployments.support import cron, deploy, runs
from tests.support.receiver import Receiver
from tests.support.server import Session, custom_tool, wait_for

# Orders add no SQL of their own here.
pytestmark = pytest.mark.parametrize("module_database_url", ["sqlite"], indirect=True, scope="module")


def order_of(corral, run):
    def stopped():
        found = corral.http.get(f"/v1/work_orders/{Session(corral, run.session_id).get().work_order_id}").json()
        return found if found["status"] != "running" else None

    return wait_for(stopped)


def deploy_order(corral, agent, order, **more):
    return deploy(corral, agent, initial_events=[], extra_body={"order": order}, **more)


def test_a_scheduled_order_is_checked_and_leaves_a_receipt(clocked):
    clocked.set_clock("2028-01-01T02:59Z")
    order = {"objective": plan(Call("bash", {"command": "echo 1 > done"}), "Done."), "verify": ["cat done"]}
    made = deploy_order(clocked, clocked.agent(), order, schedule=cron("0 3 1 1 *"))
    with Receiver() as receiver:
        endpoint = receiver.subscribe(clocked, "corral.*")
        clocked.set_clock("2028-01-01T03:00Z")
        [run] = wait_for(lambda: runs(clocked, made))
        ended = order_of(clocked, run)
        Session(clocked, run.session_id).turn("Thanks.")  # This idle is no news of the order.
        wait_for(lambda: receiver.seen)
        [delivery] = clocked.http.get(f"/v1/webhook_endpoints/{endpoint['id']}/deliveries").json()["data"]
        clocked.http.delete(f"/v1/webhook_endpoints/{endpoint['id']}")

    assert (ended["status"], ended["receipt"]["checks"][0]["output"].strip()) == ("verified", "1")
    sent = {"type": "corral.order_verified", "work_order_id": ended["id"], "deployment_id": made.id}
    assert sent.items() <= delivery["event"]["data"].items()


def test_a_run_waits_for_a_person_only_if_one_is_told_and_slots_are_skipped_meanwhile(clocked):
    clocked.set_clock("2028-02-01T00:30Z")
    api, agent = clocked.beta.deployments, clocked.agent(tools=[custom_tool("approve")])
    order = {"objective": plan(Call("approve", {}), "Done."), "on_ask": "wait"}
    made = deploy_order(clocked, agent, order, schedule=cron("0 * * * *"))
    unheard = order_of(clocked, api.run(made.id))
    assert (unheard["status"], unheard["reason"]) == ("failed", "asked")

    with Receiver() as receiver:
        endpoint = receiver.subscribe(clocked, "corral.order_needs_input")
        waiting = api.run(made.id)
        assert wait_for(lambda: receiver.seen)[0].data["session_id"] == waiting.session_id
        clocked.http.delete(f"/v1/webhook_endpoints/{endpoint['id']}")
    clocked.set_clock("2028-02-01T01:00Z")
    [skipped] = wait_for(lambda: runs(clocked, made, trigger_type="schedule"))
    assert f"{waiting.session_id} still waits" in skipped.error.message

    Session(clocked, waiting.session_id).turn({"type": "user.interrupt"})
    clocked.set_clock("2028-02-01T02:00Z")
    [fired] = wait_for(lambda: runs(clocked, made, trigger_type="schedule", has_error=False))
    assert order_of(clocked, fired)["reason"] == "asked"
    api.archive(made.id)
