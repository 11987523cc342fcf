"""The work routes and their credentials, driven by hand through the official SDK."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest
from anthropic.types.beta.environments import BetaHeartbeatPreconditionFailedError

from corral.testing import Call, plan
from tests.support.server import TOOLSET, bash, custom_tool, message, only, said, wait_for
from tests.support.skills import custom, upload
from tests.support.workers import Site, ended, result, results, waiting

CONFIRMED = "user.tool_confirmation"
ASKING = {**TOOLSET, "default_config": {"permission_policy": {"type": "always_ask"}}}


def calls_seen(beta, session):
    return [event.id for event in beta.sessions.events.list(session.id) if event.type.endswith("tool_use")]


def test_each_route_moves_the_work_as_it_should(shared_corral):
    site, operator = Site(shared_corral), shared_corral.beta.environments.work
    work, at = site.work, site.at

    def stats():
        found = operator.stats(site.id)
        return found.depth, found.pending, found.workers_polling, bool(found.oldest_queued_at)

    assert work.poll(site.id) is None and stats() == (0, 0, 0, False)
    first, second = site.session(), site.session()
    page = work.list(site.id, limit=1)
    assert [(item.data.id, item.secret) for item in page] == [(second.id, None), (first.id, None)]
    assert stats() == (2, 0, 0, True)

    item = work.poll(site.id, anthropic_worker_id="one")
    assert (item.data.id, item.state) == (first.id, "queued") and item.secret and stats() == (1, 1, 1, True)
    assert work.poll(site.id, anthropic_worker_id="two").id == second.id and work.poll(site.id) is None
    again = work.poll(site.id, reclaim_older_than_ms=1)
    assert again.id == item.id and again.secret != item.secret
    assert work.ack(item.id, **at).state == "starting" and stats() == (0, 1, 2, True)

    beat = work.heartbeat(item.id, **at, expected_last_heartbeat="NO_HEARTBEAT", desired_ttl_seconds=77)
    assert (beat.state, beat.lease_extended, beat.ttl_seconds) == ("active", True, 77)
    with pytest.raises(BetaHeartbeatPreconditionFailedError) as lost:
        work.heartbeat(item.id, **at, expected_last_heartbeat="NO_HEARTBEAT")
    assert lost.value.details.current_state.last_heartbeat == beat.last_heartbeat
    later = work.heartbeat(item.id, **at, expected_last_heartbeat=beat.last_heartbeat)
    assert operator.retrieve(item.id, **at).latest_heartbeat_at == later.last_heartbeat > beat.last_heartbeat

    operator.update(item.id, **at, metadata={"pod": "a", "zone": "b"})
    assert operator.update(item.id, **at, metadata={"pod": None}).metadata == {"zone": "b"}
    assert operator.stop(item.id, **at).state == "stopping"
    assert not work.heartbeat(item.id, **at, expected_last_heartbeat="anything").lease_extended
    assert work.stop(item.id, **at, force=True).stopped_at == work.stop(item.id, **at, force=True).stopped_at

    shared_corral.beta.sessions.archive(second.id)
    assert site.state(second) == "stopped" and stats()[:2] == (0, 0)
    first.turn("A message wakes it.")
    assert work.poll(site.id, block_ms=999).metadata == {"zone": "b"}
    shared_corral.beta.sessions.delete(first.id)
    assert [item.id for item in work.list(site.id)] == [second.id]
    shared_corral.beta.environments.delete(site.id)
    with pytest.raises(anthropic.AuthenticationError):
        work.poll(site.id)


def test_workers_that_poll_together_never_get_the_same_session(shared_corral):
    site, agent = Site(shared_corral), shared_corral.agent()
    sessions = [site.session(agent).id for _ in range(5)]
    with ThreadPoolExecutor(8) as pool:
        items = list(pool.map(lambda _: site.work.poll(site.id, reclaim_older_than_ms=60_000), range(8)))
    assert sorted(item.id for item in items if item) == sorted(sessions)


def test_a_key_and_a_token_open_only_their_own(shared_corral):
    site, other, beta = Site(shared_corral), Site(shared_corral), shared_corral.beta
    shared, kept, foreign = (beta.memory_stores.create(name=name).id for name in ("shared", "kept", "foreign"))
    skill, unlisted = upload(shared_corral, "ours"), upload(shared_corral, "theirs")
    stores = [
        {"type": "memory_store", "memory_store_id": store, "access": access}
        for store, access in ((shared, "read_write"), (kept, "read_only"))
    ]
    session = site.session(shared_corral.agent(skills=[custom(skill)]), resources=stores)
    token, sibling, elsewhere, cloud = site.take(), site.session(), other.session(), shared_corral.session()
    session.send(plan(bash("true")))
    (call,) = waiting(session)

    for client in (site.beta, token):
        assert client.sessions.retrieve(session.id).id == session.id
        assert client.skills.versions.retrieve("latest", skill_id=skill.id).name == "ours"
    assert token.memory_stores.memories.list(kept).data == []
    for refused in (
        *(
            attempt
            for client in (site.beta, token)
            for attempt in (
                client.agents.list,
                client.sessions.list,
                lambda c=client: c.sessions.retrieve(elsewhere.id),
                lambda c=client: c.sessions.events.list(cloud.id),
                lambda c=client: c.sessions.archive(session.id),
                lambda c=client: c.sessions.events.send(session.id, events=[message("Hello.")]),
                lambda c=client: c.environments.work.poll(other.id),
                lambda c=client: c.environments.work.retrieve(session.id, **site.at),
                lambda c=client: c.skills.versions.retrieve("latest", skill_id=unlisted.id),
                lambda c=client: c.memory_stores.memories.list(foreign),
                lambda c=client: c.memory_stores.memories.create(kept, path="/a", content="a"),
            )
        ),
        lambda: site.beta.memory_stores.memories.list(shared),
        lambda: token.sessions.retrieve(sibling.id),
        lambda: token.environments.work.poll(site.id),
        lambda: token.environments.work.stop(sibling.id, **site.at),
        lambda: beta.environments.work.poll(site.id),
        lambda: beta.environments.work.list(site.id),
        lambda: session.send(result(call)),
    ):
        with pytest.raises(anthropic.PermissionDeniedError):
            refused()
    by_id = {"type": "document", "source": {"type": "file", "file_id": beta.files.upload(file=("a.txt", b"a")).id}}
    with pytest.raises(anthropic.BadRequestError, match="content itself"):
        token.sessions.events.send(session.id, events=[result(call) | {"content": [by_id]}])
    for text in ("first", "second"):
        token.sessions.events.send(session.id, events=[result(call, text)])
    assert results(ended(session)) == ["first"]

    http = shared_corral.http
    assert http.post(f"{site.path}/keys", headers={"x-api-key": site.key}).status_code == 403
    assert http.get(f"{site.path}/work", headers={"x-api-key": site.key[:-4] + "AAAA"}).status_code == 401
    assert "self_hosted" in http.post(f"/v1/environments/{cloud.get().environment_id}/keys").json()["error"]["message"]
    listed = http.get(f"{site.path}/keys")
    assert [key["id"] for key in listed.json()["data"]] == [site.key_id] and site.key not in listed.text
    assert http.delete(f"{site.path}/keys/{site.key_id}").is_success
    for client in (site.beta, token):
        with pytest.raises(anthropic.AuthenticationError):
            client.sessions.retrieve(session.id)


def test_a_lapse_ends_only_the_calls_that_the_worker_could_have_started(shared_corral):
    site = Site(shared_corral)
    session = site.session(shared_corral.agent(tools=[ASKING]))
    session.send(plan([bash("one"), bash("two"), bash("three")]))
    one, two, three = waiting(session)

    def allow(call):
        session.send({"type": "user.tool_confirmation", "tool_use_id": call, "result": "allow"})
        wait_for(lambda: any(e.tool_use_id == call and e.processed_at for e in session.history(types=[CONFIRMED])))

    first = site.take()
    allow(one)
    assert calls_seen(first, session) == [one, two, three]
    allow(two)
    first.environments.work.heartbeat(session.id, **site.at, desired_ttl_seconds=1)
    second = site.take()
    assert calls_seen(second, session) == [two, three]
    with pytest.raises(anthropic.AuthenticationError):
        first.sessions.events.send(session.id, events=[result(two)])
    second.sessions.events.send(session.id, events=[result(two)])
    session.send({"type": "user.tool_confirmation", "tool_use_id": three, "result": "deny"})
    lost, done, denied = results(ended(session))
    assert "unknown" in lost and done == "done" and "denied" in denied


def test_a_worker_that_leaves_in_good_order_spares_the_applications_call(shared_corral):
    site = Site(shared_corral)
    session = site.session(shared_corral.agent(tools=[TOOLSET, custom_tool("ask")]))
    session.send(plan([Call("ask"), bash("true")]))
    asked, _ = calls = waiting(session)
    worker = site.take()
    assert calls_seen(worker, session) == calls
    assert worker.environments.work.stop(session.id, **site.at, force=True).state == "stopped"
    assert calls_seen(site.take(), session) == [asked]
    session.send({"type": "user.custom_tool_result", "custom_tool_use_id": asked, "content": message("yes")["content"]})
    events = ended(session)
    assert said(only(events, "user.custom_tool_result")[0]) == "yes" and "unknown" in results(events)[0]


def test_work_that_no_worker_can_serve_ends_with_the_reason(shared_corral):
    site = Site(shared_corral)
    session = site.session()
    session.send(plan(bash("true")))
    waiting(session)
    with pytest.raises(anthropic.BadRequestError, match="waiting on responses"):
        session.send("Hurry.")
    for _ in range(3):
        site.take().environments.work.stop(session.id, **site.at, force=True)
    assert "worker's log" in results(ended(session))[0]


def test_what_needs_the_files_here_is_refused_by_name(shared_corral):
    site, beta, http, agent = Site(shared_corral), shared_corral.beta, shared_corral.http, shared_corral.agent()
    file = {"type": "file", "file_id": beta.files.upload(file=("a.txt", b"a")).id}
    vault = beta.vaults.create(display_name="vault")
    auth = {"type": "environment_variable", "secret_name": "TOKEN", "secret_value": "long-enough-value"}
    beta.vaults.credentials.create(vault.id, auth=auth | {"networking": {"type": "unrestricted"}})
    session, new = site.session(agent), {"agent": agent.id, "environment_id": site.id}
    before = {"before_event_id": only(session.turn("Hello."), "user.message")[0].id}
    cloud = shared_corral.session(agent)
    cloud.do(bash("touch made"))

    for name, reply in (
        ("File and repository", http.post("/v1/sessions", json=new | {"resources": [file]})),
        ("File and repository", http.post(f"{session.path}/resources", json=file)),
        ("TOKEN", http.post("/v1/sessions", json=new | {"vault_ids": [vault.id]})),
        ("sandbox's files", http.post(f"{cloud.path}/fork", json={"environment_id": site.id})),
        ("verify", http.post("/v1/work_orders", json=new | {"objective": "Work.", "verify": ["true"]})),
        ("Rewinding files", http.post(f"{session.path}/rewind", json=before | {"files": True})),
        *(("the files", http.get(f"{session.path}/{view}")) for view in ("tree", "diff", "shell")),
    ):
        assert reply.status_code == 400 and name in reply.text and "self-hosted" in reply.text, reply.text
    assert http.post(f"{session.path}/rewind", json=before).json()["files"] is False
    fork = http.post(f"{session.path}/fork", json={}).json()["id"]
    assert [item.id for item in site.work.list(site.id)] == [fork, session.id]
