"""Walks the OpenAPI document, so a route that is added later is held to the same rules."""

import re
import uuid

import pytest

from corral import maintenance, settings
from corral.testing import plan
from tests.support import skills
from tests.support.receiver import ALLOW_LOOPBACK, Receiver
from tests.support.server import Corral, message, wait_for

OPEN = {"/healthz", "/readyz"}
ACTING_GETS = re.compile(r".*/(shell|poll)")
CLOSED_TO_READERS = re.compile(r"/metrics|/v1/keys(/\{key_id\})?|/v1/environments/\{\w+\}/(work|keys).*")
PARAMETER = re.compile(r"\{(\w+)\}")
BEARER = {"type": "static_bearer", "mcp_server_url": "https://mcp.example.com", "token": "token"}


def furnish(owner, receiver):
    """Makes one of everything, and returns its id by the name that paths have for it."""

    def post(path, **body):
        return owner.http.post(path, json=body).raise_for_status().json()

    beta, agent, environment = owner.beta, owner.agent(tools=()), owner.environment()
    both = {"agent": agent.id, "environment_id": environment.id}
    file, vault = beta.files.upload(file=("a.txt", b"a")), beta.vaults.create(display_name="vault")
    store = beta.memory_stores.create(name="notes")
    memory = beta.memory_stores.memories.create(store.id, path="/a.md", content="a")
    session = owner.session(agent, environment, resources=[{"type": "file", "file_id": file.id}])
    event = next(event for event in session.turn(plan("Hello.")) if event.type == "agent.message")
    deployment = beta.deployments.create(name="d", initial_events=[message("Hi.")], **both)
    dreaming = [
        {"type": "memory_store", "memory_store_id": store.id},
        {"type": "sessions", "session_ids": [session.id]},
    ]
    nightly = {"expression": "0 3 1 1 *"}
    directory = owner.http.post("/v1/directories", files={"file": ("bundle", b"")})
    ids = {
        "agent_id": agent.id,
        "environment_id": environment.id,
        "session_id": session.id,
        "event_id": event.id,
        "thread_id": beta.sessions.threads.list(session.id).data[0].id,
        "resource_id": session.get().resources[0].id,
        "pin_id": post(f"{session.path}/pins", text="Pinned.")["id"],
        "file_id": file.id,
        "vault_id": vault.id,
        "credential_id": beta.vaults.credentials.create(vault.id, auth=BEARER).id,
        "store_id": store.id,
        "memory_id": memory.id,
        "version_id": memory.memory_version_id,
        "skill_id": skills.upload(owner, "rounding").id,
        "deployment_id": deployment.id,
        "run_id": post(f"/v1/deployments/{deployment.id}/run")["id"],
        "dream_id": post("/v1/dreams", inputs=dreaming, model="scripted")["id"],
        "schedule_id": post("/v1/dream_schedules", memory_store_id=store.id, schedule=nightly, model="scripted")["id"],
        "order_id": post("/v1/work_orders", objective="Rest.", **both)["id"],
        "directory_id": directory.raise_for_status().json()["id"],
        "endpoint_id": receiver.subscribe(owner, "vault.deleted")["id"],
        "key_id": owner.key_id,
    }
    wait_for(lambda: not owner.http.get("/v1/server").json()["busy"])
    return ids


def fields(ids):
    """Good values for what routes require, so that they get as far as looking things up."""
    return {
        "events": [message("Hi.")],
        "event_ids": [ids["event_id"]],
        "before_event_id": ids["event_id"],
        "auth": BEARER,
        "agent": ids["agent_id"],
        "environment_id": ids["environment_id"],
        "session_id": ids["session_id"],
        "memory_store_id": ids["store_id"],
        "schedule": {"expression": "0 3 1 1 *"},
        "path": "/b.md",
    }


def requests(document, ids):
    """Each operation's path as it is declared, its method, and the arguments that ask for it."""
    known = fields(ids)
    for declared, operations in document["paths"].items():
        names = PARAMETER.findall(declared)
        assert not names or names[0] in ids, f"`furnish` has to make a {names[0]}"
        url = PARAMETER.sub(lambda found: ids.get(found[1], "1"), declared)
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            schema = document["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], {})
            needed = [each["name"] for each in operation.get("parameters", ()) if each.get("required")]
            arguments = {
                "url": url,
                "params": {name: known.get(name, "x") for name in needed if name not in names},
                "json": {name: known.get(name, "x") for name in schema.get("required", ())} if body else None,
            }
            yield declared, method.upper(), arguments


def ask(corral, key, method, arguments):
    with corral.http.stream(method, headers={"x-api-key": key}, **arguments) as reply:
        endless = reply.headers.get("content-type", "").startswith("text/event-stream")
        return reply.status_code, "" if endless else reply.read().decode(errors="replace")


def everything(owner, document, ids):
    """What the owner sees, without the figures that change by themselves."""
    seen = {}
    for declared, method, arguments in requests(document, ids):
        if method == "GET" and not ACTING_GETS.fullmatch(declared) and declared != "/v1/server":
            status, text = ask(owner, owner.key, method, arguments)
            seen[declared] = status, re.sub(r'"(duration_seconds|last_used_at|request_id)":[^,}]*', "", text)
    return seen


@pytest.fixture(scope="module")
def shared_corral(tmp_path_factory):
    with Receiver() as receiver, Corral(tmp_path_factory.mktemp("corral"), ALLOW_LOOPBACK) as running:
        running.receiver = receiver
        yield running


def test_no_route_serves_a_stranger_or_lets_a_reader_change_anything(admin):
    ids, reader = furnish(admin, admin.receiver), admin.invite(role="read_only").key
    stranger = maintenance.create_key(settings.Settings(), data=admin.data, workspace=uuid.uuid4().hex)
    document = admin.http.get("/openapi.json").json()
    before, walked = everything(admin, document, ids), 0

    for declared, method, arguments in requests(document, ids):
        if declared in OPEN:
            continue
        where, walked = f"{method} {declared}", walked + 1
        assert ask(admin, "", method, arguments)[0] == 401, where

        status, text = ask(admin, reader, method, arguments)
        if method != "GET" or ACTING_GETS.fullmatch(declared):
            assert status == 403, (where, text)
        elif not CLOSED_TO_READERS.fullmatch(declared):
            assert status == before.get(declared, [200])[0], (where, text)

        status, text = ask(admin, stranger, method, arguments)
        if "{" in declared or any(value in str(arguments["json"]) for value in ids.values()):
            assert status in (400, 403, 404) and (status != 400 or method == "POST"), (where, text)
        else:
            assert status < 500 and not any(value in text for value in ids.values()), (where, text)

    assert walked > 130 and everything(admin, document, ids) == before
