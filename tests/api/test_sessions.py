import base64
import io

import anthropic
import pytest
from PIL import Image

from corral.testing import Call, Pause, plan
from tests.support.server import Session, bash, custom_tool, kinds, message, only, wait_for


def create(api, agent=None, **more):
    made = api.beta.sessions.create(agent=agent or api.agent().id, environment_id=api.environment().id, **more)
    return made, Session(api, made.id)


def test_initial_events_start_a_turn(api):
    made, session = create(api, initial_events=[message("one"), message("two")])
    assert made.status == "running"
    assert len(only(session.settle(), "span.model_request_start")) == 1
    assert api.model.requests[-1].texts("user") == ["one", "two"]


def test_a_session_takes_a_version_of_its_agent_with_overrides(api):
    agent = api.agent(system="first", description="kept")
    api.beta.agents.update(agent.id, system="second")
    assert create(api, {"type": "agent", "id": agent.id, "version": 1})[0].agent.system == "first"
    made, session = create(api, {"type": "agent_with_overrides", "id": agent.id, "model": "scripted-chat", "tools": []})
    assert (made.agent.version, made.agent.description, made.agent.tools) == (2, "kept", [])
    session.turn("hello")
    assert (api.model.requests[-1].protocol, api.model.requests[-1].system) == ("openai", "second")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"initial_events": [{"type": "user.define_outcome", "description": "d", "rubric": {}}]}, "rubric"),
        ({"initial_events": [{"type": "user.interrupt"}]}, "initial_events.0"),
    ],
)
def test_what_is_not_built_is_refused_by_name(api, fields, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        create(api, **fields)
    assert not list(api.beta.sessions.list())


def test_a_model_that_no_provider_serves_is_refused(api):
    with pytest.raises(anthropic.BadRequestError, match="unheard-of"):
        api.session(api.agent("unheard-of"))


def test_an_update_logs_only_what_changed_and_counts_from_the_next_turn(api):
    made, session = create(api, title="old", metadata={"a": "1"})
    session.api.update(made.id, title="old")
    session.api.update(made.id, title="new", metadata={"a": None})
    session.api.update(made.id, agent={"tools": [custom_tool("ask")]})
    first, second = session.history()
    assert first.to_dict().keys() == {"id", "type", "processed_at", "title"}
    assert second.agent == session.get().agent and second.title is None
    session.turn("hello")
    assert api.model.requests[-1].tools == ["ask", "recall", "search_log", "update_state"]


def test_a_running_session_keeps_its_tools_and_cannot_be_ended(api):
    session = api.session()
    session.send(plan(Pause()))
    for refused in (session.api.archive, session.api.delete, lambda id: session.api.update(id, agent={"tools": []})):
        with pytest.raises(anthropic.BadRequestError, match="while it is running"):
            refused(session.id)
    assert session.api.update(session.id, title="allowed").title == "allowed"
    session.turn({"type": "user.interrupt"})
    assert session.api.archive(session.id).status == "terminated"


def test_an_archived_session_can_only_be_read(api):
    session = api.session()
    events = session.turn("hello")
    with session.api.events.stream(session.id) as stream:
        session.api.archive(session.id)
        assert kinds(stream) == ["session.status_terminated"]
    assert kinds(session.api.events.stream(session.id)) == ["session.status_terminated"]
    assert session.history() == events and not list(session.api.list())
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        session.send("more")


def test_deleting_a_session_ends_its_streams_and_removes_its_files(api):
    session = api.session()
    session.do(bash("touch only-in-this-session"))
    assert api.written("only-in-this-session")
    with session.api.events.stream(session.id) as stream:
        assert session.api.delete(session.id).id == session.id
        assert kinds(stream) == ["session.deleted"]
    with pytest.raises(anthropic.NotFoundError):
        session.history()
    wait_for(lambda: not api.http.get("/v1/server").json()["busy"])
    assert not api.written("only-in-this-session")


def test_sessions_page_both_ways_and_filter(api):
    agent, environment, sessions = api.agent(), api.environment(), api.beta.sessions
    ids = [api.session(agent, environment).id for _ in range(5)]
    other = api.session().id

    def listed(**query):
        return [session.id for session in sessions.list(**query)]

    assert listed(limit=2, order="asc") == [*ids, other] == listed(limit=4)[::-1]
    first = sessions.list(limit=2)
    second = sessions.list(limit=2, page=first.next_page)
    back = sessions.list(limit=2, page=second.prev_page)
    assert [each.id for each in back.data] == [other, ids[4]] and not back.prev_page and not first.prev_page
    with pytest.raises(anthropic.BadRequestError, match="order=desc"):
        sessions.list(page=first.next_page, order="asc")
    assert listed(agent_id=agent.id, agent_version=1) == ids[::-1] and not listed(agent_id=agent.id, agent_version=2)
    sessions.archive(other)
    assert listed(statuses=["terminated", "running"], include_archived=True) == [other]
    assert listed(extra_query={"id_prefix": ids[2][:14]}) == [ids[2]]


def test_events_page_and_filter(api):
    session = api.session()
    events = session.turn("hello")
    assert session.history(limit=3) == events == session.history(limit=2, order="desc")[::-1]
    assert kinds(session.history(types=["agent.message", "session.usage"])) == ["agent.message", "session.usage"]
    at = events[3].processed_at
    assert session.history(created_at_gt=at) == events[4:] and session.history(created_at_lt=at) == events[:3]
    assert session.history(created_at_gte=at, created_at_lte=at) == [events[3]]


def test_extension_events_appear_only_on_request(api):
    session = api.session(api.agent(system="The prompt."))
    assert not [kind for kind in kinds(session.turn("hello")) if kind.startswith("corral.")]
    events = {event["type"]: event for event in api.http.get(session.path + "/events?include=corral").json()["data"]}
    assert events["corral.context_configured"]["setup"]["system"] == api.model.requests[-1].system
    assert events["span.model_request_end"]["corral"]["model"] == "scripted"
    assert not any("private" in event for event in events.values())


def test_the_primary_thread_is_the_session(api):
    session, threads = api.session(), api.beta.sessions.threads
    (thread,) = threads.list(session.id)
    assert (thread.status, thread.stats, thread.usage, thread.parent_thread_id) == ("idle", None, None, None)
    with threads.events.stream(thread.id, session_id=session.id) as stream:
        events = session.turn("hello")
        assert [next(stream).id for _ in events] == [event.id for event in events]
    assert list(threads.events.list(thread.id, session_id=session.id, limit=4)) == events
    assert only(events, "session.thread_status_idle")[0].session_thread_id == thread.id
    assert threads.retrieve(thread.id, session_id=session.id).usage.output_tokens == session.get().usage.output_tokens
    assert not list(threads.list(session.id, statuses=["running"]))
    with pytest.raises(anthropic.BadRequestError, match="Archive the session"):
        threads.archive(thread.id, session_id=session.id)


def test_media_are_kept_outside_the_log_and_come_back_whole(api):
    picture = io.BytesIO()
    Image.effect_noise((64, 64), 50).save(picture, "PNG")
    data = base64.b64encode(picture.getvalue()).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    session = api.session(api.agent(tools=[custom_tool("look")]))
    (echo,) = session.send({"type": "user.message", "content": [image, *message(plan(Call("look")))["content"]]})
    (call,) = only(session.settle(), "agent.custom_tool_use")
    events = session.turn({"type": "user.custom_tool_result", "custom_tool_use_id": call.id, "content": [image]})
    for event in (echo, only(session.history(), "user.message")[0], events[0]):
        assert event.content[0].source.data == data
    assert api.model.requests[-1].texts("image") == [f"data:image/png;base64,{data}"] * 2
    assert not any(data.encode() in path.read_bytes() for path in api.data.glob("corral.db*"))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ({"type": "base64", "media_type": "image/png", "data": "%%%"}, "not valid base64"),
        ({"type": "blob", "media_type": "image/png", "digest": "0" * 64}, "blob source"),
    ],
)
def test_an_image_that_cannot_be_had_is_refused(api, source, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        api.session().send({"type": "user.message", "content": [{"type": "image", "source": source}]})
