import anthropic
import pytest
from anthropic.types import beta

from corral.features.deployments import models
from corral.testing import plan
from tests.api.test_against_the_sdk import gaps
from tests.features.deployments.support import cron, deploy, runs
from tests.support.origins import Origin
from tests.support.server import Corral, Session, bash, kinds, message, only, said


def test_the_models_have_the_sdks_fields():
    for theirs, ours in [
        (beta.DeploymentCreateParams, models.DeploymentCreate),
        (beta.DeploymentUpdateParams, models.DeploymentUpdate),
        (beta.BetaManagedAgentsDeployment, models.Deployment),
        (beta.BetaManagedAgentsDeploymentRun, models.Run),
    ]:
        assert {
            gap for gap in gaps(theirs, ours, "") if ".error<" not in gap
        } == set()  # Some errors cannot occur here.


def test_a_manual_run_starts_a_session_with_the_pinned_agent_and_the_resources(clocked):
    api, agent = clocked.beta.deployments, clocked.agent(tools=())
    file = clocked.beta.files.upload(file=("a.csv", b"1"))
    vault = clocked.beta.vaults.create(display_name="vault")
    events = [message("Report."), {"type": "system.message", "content": [{"type": "text", "text": "Be brief."}]}]
    store = clocked.beta.memory_stores.create(name="lessons")
    resources = [
        {"type": "file", "file_id": file.id, "mount_path": "a.csv"},
        {"type": "memory_store", "memory_store_id": store.id},
    ]
    made = deploy(clocked, agent, initial_events=events, resources=resources, vault_ids=[vault.id])
    assert not list(clocked.beta.sessions.list(agent_id=agent.id))  # Checking the deployment left nothing behind.
    clocked.beta.agents.update(agent.id, system="Changed.")
    assert api.pause(made.id).paused_reason.type == "manual"

    repeat = {"extra_headers": {"Idempotency-Key": made.id}}
    run = api.run(made.id, **repeat)
    assert api.run(made.id, **repeat) == run == clocked.beta.deployment_runs.retrieve(run.id)
    assert (run.trigger_context.type, run.error, run.agent.version) == ("manual", None, 1)
    session = Session(clocked, run.session_id)
    assert {"user.message", "system.message", "agent.message"} <= set(kinds(session.settle()))
    shown = session.get()
    assert (shown.deployment_id, shown.agent.version, shown.vault_ids) == (made.id, 1, [vault.id])
    assert {each.mount_path for each in shown.resources} == {"/mnt/session/uploads/a.csv", "/mnt/memory/lessons"}

    assert clocked.http.post(f"{session.path}/fork", json={}).json()["deployment_id"] is None
    assert [each.id for each in clocked.beta.sessions.list(deployment_id=made.id)] == [session.id]
    assert not runs(clocked, made, has_error=True)
    assert not list(clocked.beta.deployment_runs.list(deployment_id="depl_none"))
    assert api.update(made.id, agent=agent.id).agent.version == 2


def test_updates_lists_and_archiving(clocked):
    api, agent = clocked.beta.deployments, clocked.agent(tools=())
    first = deploy(
        clocked, agent, description="d", metadata={"a": "1", "status": "paused"}, schedule=cron("0 3 29 2 *")
    )
    second = deploy(clocked, agent)
    assert [f"{at:%m-%d %H}" for at in first.schedule.upcoming_runs_at] == ["02-29 03"] * 5
    assert api.update(first.id, name="nightly").updated_at == first.updated_at

    changed = api.update(first.id, description="", metadata={"a": None, "b": "2"})
    assert (changed.description, changed.metadata) == (None, {"status": "paused", "b": "2"})
    assert changed.schedule == first.schedule
    with pytest.raises(anthropic.BadRequestError, match=r"initial_events: .* at least one"):
        api.update(first.id, initial_events=[])
    with pytest.raises(anthropic.NotFoundError, match="vlt_none"):
        api.update(first.id, vault_ids=["vlt_none"])

    def listed(**filters):
        return [each.id for each in api.list(agent_id=agent.id, limit=1, **filters)]

    api.pause(second.id)
    assert (listed(status="active"), listed(status="paused")) == ([first.id], [second.id])
    assert listed(extra_query={"metadata[b]": "2"}) == [first.id]
    with pytest.raises(anthropic.BadRequestError, match="include_archived"):
        listed(status="active", include_archived=True)

    clocked.beta.agents.archive(agent.id)
    assert (listed(), listed(include_archived=True)) == ([], [second.id, first.id])
    assert api.archive(first.id).schedule.upcoming_runs_at == []
    assert api.retrieve(second.id).status == "active"
    for action in (api.run, api.pause, api.unpause, lambda key: api.update(key, name="x")):
        with pytest.raises(anthropic.BadRequestError, match="archived"):
            action(first.id)


def test_what_would_fail_every_run_is_refused_at_once(clocked):
    agent, file = clocked.agent(tools=()), clocked.beta.files.upload(file=("a", b"1"))
    system = {"type": "system.message", "content": [{"type": "text", "text": "x"}]}
    for fields, complaint in [
        ({"schedule": cron("0 25 * * *")}, "schedule: .* hour field"),
        ({"schedule": cron("0 2 * * *", "Mars/Base")}, "schedule: Unknown timezone"),
        ({"initial_events": []}, "initial_events"),
        ({"initial_events": [system]}, "system.message must come last"),
        ({"resources": [{"type": "file", "file_id": file.id}] * 2}, "clashes"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=complaint):
            deploy(clocked, agent, **fields)
    assert not list(clocked.beta.deployments.list(agent_id=agent.id))


def test_a_repositorys_token_is_sealed_and_reaches_each_clone(tmp_path):
    (home := tmp_path / "server").mkdir()
    with Origin(tmp_path) as origin, Corral(home, origin.config) as corral:
        repository = {"type": "github_repository", "url": origin.repository("app", token="the-right-token")}
        made = deploy(
            corral,
            corral.agent(),
            initial_events=[message(plan(bash("cat app/version"), "Done."))],
            resources=[repository | {"authorization_token": "the-wrong-token"}],
        )
        corral.beta.deployments.update(made.id, resources=[repository | {"authorization_token": "the-right-token"}])
        corral.beta.deployments.update(made.id, name="renamed")
        events = Session(corral, corral.beta.deployments.run(made.id).session_id).settle()

        assert said(only(events, "agent.tool_result")[0]).strip() == "1"
        assert "token" not in corral.http.get(f"/v1/deployments/{made.id}").text
        assert not any(b"the-right-token" in path.read_bytes() for path in corral.data.glob("corral.db*"))
