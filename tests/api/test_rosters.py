import anthropic
import pytest

TEAM = "multiagent_20261001"


def coordinator(*agents):
    return {"type": "coordinator", "agents": list(agents)}


def test_a_roster_is_pinned_on_save_and_whole_in_a_session(api):
    worker = api.agent(name="worker", system="old")
    lead = api.agent(multiagent=coordinator(worker.id, {"type": "self"}, {"type": "advisor", "model": "scripted"}))
    api.beta.agents.update(worker.id, system="new")
    assert api.beta.agents.update(lead.id, multiagent=coordinator(*lead.multiagent.to_dict()["agents"])).version == 1
    lead = api.beta.agents.update(lead.id, system="leads")
    assert [(each.id, each.version) for each in lead.multiagent.agents[:2]] == [(worker.id, 1), (lead.id, 2)]

    overridden = {"type": "agent_with_overrides", "id": lead.id, "system": "mine"}
    member, itself, advisor = api.beta.sessions.create(
        agent=overridden, environment_id=api.environment().id
    ).agent.multiagent.agents
    assert (member.system, itself.system, advisor.model) == ("old", "mine", "scripted")
    assert api.beta.agents.update(lead.id, multiagent=None).multiagent is None


def test_the_newer_form_merges_level_by_level(api):
    worker, lead = api.agent(), api.agent(multiagent={"type": TEAM})
    assert lead.multiagent.to_dict() == {
        "type": TEAM,
        "advisor": {"type": "disabled"},
        "subagents": {"type": "enabled", "inline_agents": {"type": "enabled"}, "predefined_agents": []},
        "workflows": {"type": "disabled"},
    }

    def update(**changes):
        return api.beta.agents.update(lead.id, multiagent={"type": TEAM, **changes}).multiagent

    update(subagents={"type": "enabled", "predefined_agents": [worker.id]}, advisor={"type": "enabled", "model": "m"})
    team = update(subagents={"type": "enabled", "inline_agents": {"type": "disabled"}})
    assert (team.subagents.predefined_agents[0].id, team.advisor.model) == (worker.id, "m")
    with pytest.raises(anthropic.BadRequestError, match="cannot be empty"):
        update(subagents={"type": "enabled", "predefined_agents": None})
    assert update(subagents=None, advisor=None, workflows=None) == lead.multiagent


def test_a_bad_roster_is_refused_by_its_cause(api):
    worker, archived, advisor = api.agent(), api.beta.agents.archive(api.agent().id), {"type": "advisor", "model": "m"}
    for multiagent, cause in [
        (coordinator(), "at least 1"),
        (coordinator("agent_none"), "no agent 'agent_none'"),
        (coordinator(archived.id), "is archived"),
        (coordinator(worker.id, {"type": "agent", "id": worker.id}), "more than once"),
        (coordinator({"type": "self"}, {"type": "self"}), "self is listed more than once"),
        (coordinator(advisor, advisor), "at most one advisor"),
        (coordinator(api.agent(multiagent={"type": TEAM}).id), "one level deep"),
        ({"type": TEAM, "workflows": {"type": "enabled"}}, "not support workflow programs"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=cause):
            api.agent(multiagent=multiagent)
