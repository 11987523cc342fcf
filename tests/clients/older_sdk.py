"""Python SDK 1.15 against a server that test_clients.py has started. It checks each response against its own types."""

import json

import anthropic
import pytest

TOOLSET = {"type": "agent_toolset_20260401"}

beta = anthropic.Anthropic(max_retries=0, _strict_response_validation=True).beta


def text(words):
    return [{"type": "text", "text": words}]


def message(words):
    return {"type": "user.message", "content": text(words)}


def call(name, **given):
    return message(f"call {name} {json.dumps(given)}")


def reply(events):
    return [event for event in events if event.type == "agent.message"][-1].content[0].text


def ids(items):
    return [item.id for item in items]


def new_session(*tools, **more):
    agent = beta.agents.create(name="agent", model="scripted", tools=tools)
    return beta.sessions.create(agent=agent.id, environment_id=beta.environments.create(name="place").id, **more)


def turn(session, event, **options):
    seen = []
    with beta.sessions.events.stream(session.id, **options) as stream:
        beta.sessions.events.send(session.id, events=[event])
        for each in stream:
            seen.append(each)
            if each.type == "session.status_idle":
                return seen
    raise AssertionError("the stream ended before idle")


def test_this_is_the_older_sdk():
    assert anthropic.__version__.startswith("1.15.")


def test_agents_are_versioned_paged_and_archived():
    agent = beta.agents.create(name="first", model="scripted")
    beta.agents.update(agent.id, version=1, name="second")
    beta.agents.update(agent.id, system="Be brief.")
    assert beta.agents.retrieve(agent.id, version=1).name == "first"
    assert [each.version for each in beta.agents.versions.list(agent.id, limit=2)] == [3, 2, 1]
    beta.agents.archive(agent.id)
    assert agent.id not in ids(beta.agents.list())
    assert agent.id in ids(beta.agents.list(include_archived=True))


def test_an_environment_is_changed_and_deleted():
    networking = {"type": "limited", "allowed_hosts": ["api.example.com"]}
    environment = beta.environments.create(name="closed", config={"type": "cloud", "networking": networking})
    changed = beta.environments.update(environment.id, description="Few hosts.")
    assert changed.config.networking.allowed_hosts == networking["allowed_hosts"]
    assert beta.environments.delete(environment.id).type == "environment_deleted"


def test_a_turn_streams_its_deltas_and_the_history_has_the_same_events():
    session = new_session()
    seen = turn(session, message("Grüße 🐎"), event_deltas=["agent.message"])
    deltas = [event.delta.content.text for event in seen if event.type == "event_delta"]
    assert "".join(deltas) == reply(seen) == "You said: Grüße 🐎"

    history = list(beta.sessions.events.list(session.id, limit=3))
    streamed = [event for event in history if event.type != "session.usage"]  # This SDK drops that from a stream.
    assert ids(streamed) == [event.id for event in seen if not event.type.startswith("event_")]
    (thread,) = beta.sessions.threads.list(session.id)
    assert reply(beta.sessions.threads.events.list(thread.id, session_id=session.id)) == reply(seen)
    assert beta.sessions.archive(session.id).status == "terminated"
    assert beta.sessions.delete(session.id).id == session.id


def test_sessions_are_filtered_and_paged():
    first = new_session()
    second = beta.sessions.create(agent=first.agent.id, environment_id=first.environment_id)
    found = beta.sessions.list(agent_id=first.agent.id, statuses=["idle"], created_at_gte=first.created_at, limit=1)
    assert ids(found) == [second.id, first.id]


def test_a_custom_tool_waits_for_the_clients_result():
    tool = {"type": "custom", "name": "weather", "description": "The weather.", "input_schema": {"type": "object"}}
    session = new_session(tool)
    asked = turn(session, call("weather", city="Oslo"))
    (use,) = [event for event in asked if event.type == "agent.custom_tool_use"]
    assert (use.input, asked[-1].stop_reason.event_ids) == ({"city": "Oslo"}, [use.id])
    result = {"type": "user.custom_tool_result", "custom_tool_use_id": use.id, "content": text("Snow.")}
    assert reply(turn(session, result)) == "Result: Snow."


def test_a_command_runs_once_it_is_allowed_and_not_if_it_is_denied():
    session = new_session(TOOLSET | {"default_config": {"permission_policy": {"type": "always_ask"}}})

    def answered(command, **answer):
        (call_id,) = turn(session, call("bash", command=command))[-1].stop_reason.event_ids
        return reply(turn(session, {"type": "user.tool_confirmation", "tool_use_id": call_id, **answer}))

    assert "Not today." in answered("touch denied", result="deny", deny_message="Not today.")
    assert answered("touch allowed; ls", result="allow") == "Result: allowed"


def test_an_upload_is_mounted_and_an_output_is_downloaded():
    content = b"\x00\xff\r\n--"
    file = beta.files.upload(file=("données.bin", content))
    assert (file.filename, file.size_bytes) == ("données.bin", len(content))
    session = new_session(TOOLSET, resources=[{"type": "file", "file_id": file.id, "mount_path": "in"}])
    turn(session, call("bash", command="cp /mnt/session/uploads/in /mnt/session/outputs/out.bin"))
    (output,) = [each for each in beta.files.list(scope_id=session.id, limit=1) if each.downloadable]
    assert beta.files.download(output.id).read() == content


def test_a_skill_keeps_the_paths_of_its_files():
    files = [("greet/SKILL.md", b"---\nname: greet\ndescription: Greets.\n---\nHi."), ("greet/bin/hi.sh", b"echo hi")]
    skill = beta.skills.create(files=files)
    version = beta.skills.versions.create(skill.id, files=files)
    assert ids(beta.skills.versions.list(skill.id)) == [version.id, skill.latest_version_id]
    assert b"greet/bin/hi.sh" in beta.skills.versions.download(version.id, skill_id=skill.id).read()


def test_a_vault_never_returns_its_secret():
    vault = beta.vaults.create(display_name="vault")
    auth = {"type": "static_bearer", "mcp_server_url": "https://mcp.example.com/sse"}
    beta.vaults.credentials.create(vault.id, auth=auth | {"token": "a-secret-token"})
    assert [credential.auth.to_dict() for credential in beta.vaults.credentials.list(vault.id)] == [auth]


def test_a_memory_changes_only_if_its_precondition_holds():
    memories, store = beta.memory_stores.memories, beta.memory_stores.create(name="notes")
    memory = memories.create(store.id, path="/a.md", content="One.")
    precondition = {"type": "content_sha256", "content_sha256": memory.content_sha256}
    memories.update(memory.id, memory_store_id=store.id, content="Two.", precondition=precondition)
    with pytest.raises(anthropic.ConflictError):
        memories.update(memory.id, memory_store_id=store.id, content="Three.", precondition=precondition)
    assert memories.retrieve(memory.id, memory_store_id=store.id).content == "Two."
    assert len(list(beta.memory_stores.memory_versions.list(store.id, limit=1))) == 2


def test_a_deployment_starts_a_session():
    session = new_session()
    deployment = beta.deployments.create(
        name="daily", agent=session.agent.id, environment_id=session.environment_id, initial_events=[message("Hello.")]
    )
    run = beta.deployments.run(deployment.id)
    assert ids(beta.deployment_runs.list(deployment_id=deployment.id)) == [run.id]
    assert beta.sessions.retrieve(run.session_id).deployment_id == deployment.id


def test_errors_have_the_sdks_classes_and_name_their_cause():
    with pytest.raises(anthropic.AuthenticationError):
        anthropic.Anthropic(api_key="wrong").beta.agents.list()
    with pytest.raises(anthropic.NotFoundError):
        beta.sessions.events.stream("sesn_missing")
    with pytest.raises(anthropic.BadRequestError, match="name: ") as refused:
        beta.agents.create(name="", model="scripted")
    assert refused.value.request_id == refused.value.body["request_id"]
