"""Several hands in one session."""

import anthropic
import pytest

from corral.testing import Call, follow_plan, plan
from tests.support.server import Corral, bash, only, wait_for
from tests.support.sites import API, egress_config
from tests.support.sites import Site as WebSite
from tests.support.workers import Site, ended, result, results, waiting


@pytest.fixture(scope="module")
def corral(tmp_path_factory):
    home = tmp_path_factory.mktemp("corral")
    with Corral(home, egress_config(home)) as running:
        yield running


def with_hands(corral, hands, environment=None, **more):
    return corral.session(environment=environment, extra_body={"hands": hands}, **more)


def test_a_result_moves_from_the_sandbox_to_a_worker(corral, tmp_path):
    def script(request):
        if len(request.results) == 1:
            return Call("write", {"file_path": "total", "content": request.results[0].strip(), "hand": "db"})
        return "Stored." if request.results else bash("echo $((6*7)) | tee private", hand="default")

    site, unused, spare = Site(corral, description="Beside the ledger."), Site(corral), corral.environment()
    session = with_hands(corral, {"db": site.id, "unused": unused.id, "spare": spare.id})
    assert site.work.poll(site.id) is None
    corral.model.script = script
    session.send("Work out the total, and store it.")
    waiting(session)
    with site.worker(tmp_path):
        ended(session)
    corral.model.script = follow_plan
    assert (tmp_path / "total").read_text() == "42" and not (tmp_path / "private").exists()
    assert unused.work.list(unused.id).data == [] and not list(corral.data.glob(f"sandboxes/*/hands/{session.id}"))
    request = corral.model.requests[-1]
    schema = next(tool for tool in request.body["tools"] if tool["name"] == "bash")["input_schema"]
    assert schema["properties"]["hand"]["enum"] == ["default", "db", "unused", "spare"]
    assert "Beside the ledger." in request.system and not any("@" in name for name in request.tools)


def test_a_worker_sees_only_the_calls_meant_for_it(corral):
    own, db = Site(corral), Site(corral)
    store = {"type": "memory_store", "memory_store_id": corral.beta.memory_stores.create(name="notes").id}
    session = with_hands(corral, {"db": db.id, "box": corral.environment().id}, own.environment, resources=[store])
    steps = bash("echo boxed", hand="box"), bash("x", hand="nowhere"), [bash("at-home"), bash("at-db", hand="db")]
    session.send(plan(*steps))
    at_home, at_db = waiting(session)
    home, beside = own.take(), db.take()

    assert [call.input for call in only(home.sessions.events.list(session.id), "agent.tool_use")] == [
        {"command": "at-home"}
    ]
    with pytest.raises(anthropic.PermissionDeniedError):
        beside.sessions.events.send(session.id, events=[result(at_home)])
    with pytest.raises(anthropic.PermissionDeniedError):
        beside.memory_stores.memories.list(store["memory_store_id"])
    assert beside.sessions.retrieve(session.id).resources == []
    home.sessions.events.send(session.id, events=[result(at_home, "from home")])
    beside.sessions.events.send(session.id, events=[result(at_db, "from db")])
    boxed, refused, *_ = results(ended(session))
    assert boxed == "boxed" and "The hands are: default, box, db" in refused

    seen = [event for event in beside.sessions.events.list(session.id, limit=2) if "status" not in event.type]
    assert (seen[0].input, results(seen), len(seen)) == ({"command": "at-db"}, ["from db"], 2)


def test_a_further_sandbox_has_its_own_files_and_network_and_outlives_the_server(corral):
    def limited(*hosts):
        networking = {"type": "limited", "allowed_hosts": list(hosts)}
        return corral.environment(config={"type": "cloud", "networking": networking})

    session = with_hands(corral, {"online": (online := limited(API)).id}, limited())
    with WebSite() as web:
        fetch = f"curl -s -o /dev/null -w '%{{http_code}}' {web.url(API)}/"
        session.send(plan([bash(f"touch here; {fetch}"), bash(f"touch there; {fetch}", hand="online")]))
        statuses = sorted(text[:3] for text in results(ended(session)))
    assert statuses == ["000", "200"]

    session.send(plan(bash("echo ran >> count; until [ -e go ]; do sleep 0.05; done; ls; cat count", hand="online")))
    (count,) = wait_for(lambda: corral.written("count"))
    corral.crash()
    count.with_name("go").touch()
    corral.start()
    assert results(ended(session, 2))[-1].split() == ["count", "go", "there", "ran"]

    with pytest.raises(anthropic.ConflictError):
        corral.beta.environments.delete(online.id)
    corral.beta.sessions.delete(session.id)
    wait_for(lambda: not list(corral.data.glob(f"sandboxes/*/hands/{session.id}")))


def test_hands_that_cannot_be_used_are_refused(corral):
    site, archived = Site(corral), corral.beta.environments.archive(corral.environment().id)
    for hands, cause in (
        ({"db": "env_missing"}, "no environment"),
        ({"db": archived.id}, "archived"),
        ({"default": site.id}, "own environment"),
        ({"../up": site.id}, "pattern"),
        ({"a": site.id, "b": site.id}, "already"),
        ({f"hand{number}": site.id for number in range(9)}, "at most 8"),
    ):
        with pytest.raises(anthropic.APIStatusError, match=cause):
            with_hands(corral, hands)


def test_a_workers_call_outlives_the_server(corral, tmp_path):
    site = Site(corral)
    session = site.session()
    session.send(plan(bash("echo ran >> count; until [ -e go ]; do sleep 0.05; done; cat count")))
    with site.worker(tmp_path):
        wait_for((tmp_path / "count").exists)
        corral.crash()
        corral.start()
        (tmp_path / "go").touch()
        assert results(ended(session)) == ["ran"]
