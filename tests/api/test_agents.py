import anthropic
import pytest

from tests.support.server import TOOLSET, custom_tool


def test_an_agent_comes_back_resolved(api):
    configs = [{"name": "bash", "enabled": True}, {"name": "web_fetch", "url_sources": {"user_input": "all"}}]
    toolset = {**TOOLSET, "default_config": {"enabled": False}, "configs": configs}
    agent = api.agent({"id": "any-model", "effort": "high"}, [toolset, custom_tool("ask")])
    assert (agent.version, agent.model.effort.type, agent.execution_identity.type) == (1, "high", "service_account")
    bash, fetch = agent.tools[0].configs
    assert (bash.type, bash.enabled, bash.permission_policy.type) == ("bash", True, "always_allow")
    assert (fetch.enabled, fetch.url_sources.user_input.type) == (False, "all")
    assert api.beta.agents.retrieve(agent.id) == agent
    assert api.beta.agents.update(agent.id, tools=[tool.to_dict() for tool in agent.tools]) == agent


def test_an_update_keeps_clears_and_patches(api):
    agents = api.beta.agents
    model = {"id": "m", "effort": "low", "inference_geo": "us"}
    agent = api.agent(model, system="Be brief.", description="d", metadata={"a": "1", "b": "2"})
    new = agents.update(agent.id, model="m", system="", tools=None, metadata={"a": None, "c": ""})
    assert (new.version, new.system, new.description, new.tools) == (2, None, "d", [])
    assert new.metadata == {"b": "2", "c": ""}
    assert (new.model.effort.type, new.model.inference_geo) == ("low", None)
    assert agents.update(agent.id, model="other").model.effort is None
    for field in ("name", "model"):
        with pytest.raises(anthropic.BadRequestError, match=f"{field}: cannot be cleared"):
            agents.update(agent.id, **{field: None})


def test_versions_are_kept_and_a_stale_one_conflicts(api):
    agents, first = api.beta.agents, api.agent(system="one")
    assert agents.update(first.id, version=1, system="one") == first
    for version, system in enumerate(("two", "three"), 1):
        agents.update(first.id, version=version, system=system)
    with pytest.raises(anthropic.ConflictError) as conflict:
        agents.update(first.id, version=1, system="three")
    assert conflict.value.response.headers["x-should-retry"] == "false"
    assert [agent.system for agent in agents.versions.list(first.id, limit=2)] == ["three", "two", "one"]
    assert agents.retrieve(first.id, version=1) == first
    with pytest.raises(anthropic.NotFoundError, match="no version 4"):
        agents.retrieve(first.id, version=4)


def test_an_archived_agent_stays_readable_and_its_sessions_go_on(api):
    agent, environment = api.agent(), api.environment()
    session = api.session(agent, environment)
    archived = api.beta.agents.archive(agent.id)
    assert archived.archived_at and api.beta.agents.archive(agent.id) == archived
    assert not list(api.beta.agents.list()) and list(api.beta.agents.list(include_archived=True)) == [archived]
    for refused in (lambda: api.beta.agents.update(agent.id, name="x"), lambda: api.session(agent, environment)):
        with pytest.raises(anthropic.BadRequestError, match="archived"):
            refused()
    assert session.turn("hello")[-1].stop_reason.type == "end_turn"


def test_lists_page_and_filter(api):
    made = [api.agent(name=f"agent {n % 2}", metadata={"n": str(n), "team": "A_%"}) for n in range(5)]
    agents = api.beta.agents
    assert list(agents.list(limit=2)) == made[::-1]
    assert list(agents.list(created_at_gte=made[1].created_at, created_at_lte=made[2].created_at)) == [made[2], made[1]]
    assert list(agents.list(extra_query={"name": "agent 1"})) == [made[3], made[1]]
    assert list(agents.list(extra_query={"metadata[n]": "4", "metadata[team]": "A_%"})) == [made[4]]
    assert not list(agents.list(extra_query={"metadata[team]": "a_%"}))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"name": "x" * 257}, "name: "),
        ({"metadata": {str(n): "" for n in range(17)}}, "metadata: "),
        ({"tools": [custom_tool("has space")]}, r"tools\.0\.custom\.name"),
        ({"tools": [custom_tool("a"), custom_tool("a")]}, "'a' is listed more than once"),
        ({"tools": [custom_tool("a", input_schema={"type": "array"})]}, "input_schema"),
        ({"tools": [{**TOOLSET, "configs": [{"name": "rm"}]}]}, "'rm'"),
        (
            {"tools": [{**TOOLSET, "configs": [{"name": "web_search", "allowed_domains": ["https://a.b"]}]}]},
            "no scheme",
        ),
        ({"execution_identity": {"type": "aws_role", "role_arn": "arn"}}, "not support aws_role"),
        ({"skills": [{"type": "anthropic", "skill_id": "xlsx"}] * 2}, "already has a skill named 'xlsx'"),
    ],
)
def test_a_bad_agent_is_refused_with_its_reason(api, fields, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        api.agent(**fields)
    assert not list(api.beta.agents.list())
