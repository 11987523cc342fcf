import json
import os
import re
import threading

import anthropic
import pytest

from corral.domain import clock
from corral.testing import Call, Fail, Pause, follow_plan, plan
from tests.support import teams
from tests.support.server import Corral, Session, only, wait_for

LESSONS = {"/a.md": "- Use tabs.\n- The port is 80.\n", "/b.md": "- Use tabs.\n", "/c.md": "untouched"}


def store_with(corral, files=LESSONS):
    store = corral.beta.memory_stores.create(name="lessons")
    for path, content in files.items():
        corral.beta.memory_stores.memories.create(store.id, path=path, content=content)
    return store.id


def contents(corral, store_id):
    return {each.path: each.content for each in corral.beta.memory_stores.memories.list(store_id, view="full")}


def told(corral, text, **more):
    session = corral.session(corral.agent(tools=()), **more)
    return session, only(session.turn(text), "user.message")[0].id


def dream_of(corral, store_id, sessions, *replies, in_place=False, model="scripted"):
    inputs = [{"type": "memory_store", "memory_store_id": store_id}, {"type": "sessions", "session_ids": sessions}]
    more = {"output_behavior": {"type": "update_existing", "memory_store_id": store_id}} if in_place else {}
    return corral.beta.dreams.create(inputs=inputs, model=model, instructions=plan(*replies), **more)


def stopped(corral, dream_id):
    def archived():
        dream = corral.beta.dreams.retrieve(dream_id)
        return dream.session_id and corral.beta.sessions.retrieve(dream.session_id).archived_at

    wait_for(archived)
    return corral.beta.dreams.retrieve(dream_id)


def results(corral, dream):
    """In the order of their calls, since those that run side by side may end in any."""
    history = Session(corral, dream.session_id).history
    texts = {each.tool_use_id: each.content[0].text for each in history(types=["agent.tool_result"])}
    return [texts[call.id] for call in history(types=["agent.tool_use"]) if call.id in texts]


def write(path, content):
    return Call("write_memory", {"path": path, "content": content})


def test_a_dream_rewrites_a_copy_and_its_diff_can_be_applied(shared_corral):
    corral, store = shared_corral, store_with(shared_corral)
    session, fact = told(corral, "The port is 8080 now.")
    secret = only(session.turn("The password is swordfish."), "user.message")[0].id
    corral.http.post(f"{session.path}/exclusions", json={"event_ids": [secret]}).raise_for_status()
    stranger, _ = told(corral, "Not for this dream.")
    made = dream_of(
        corral, store, [session.id],
        [Call("read_session", {"session_id": each.id}) for each in (session, stranger)],
        [Call("search_sessions", {"query": "port swordfish"}), Call("read_event", {"event_id": secret})],
        write("/a.md", "- Invented. [sevt_0123]"),
        Call("edit_memory", {"path": "/a.md", "old_string": "80.", "new_string": f"8080. [{fact}]"}),
        [Call("delete_memory", {"path": "/b.md"}), write("/../x", "")],
    )  # fmt: skip
    assert (made.status, made.outputs, made.session_id, made.usage.input_tokens) == ("pending", [], None, 0)
    dream = stopped(corral, made.id)
    assert (dream.status, dream.error) == ("completed", None) and dream.usage.input_tokens > 0
    seen = "\n".join(results(corral, dream))
    assert seen.count(f"[{fact}] user.message") == 2 and "swordfish" not in seen and "Not for this" not in seen
    assert "none of the sessions has the event sevt_0123" in seen and "'..' segment" in seen
    tidy = {"/a.md": f"- Use tabs.\n- The port is 8080. [{fact}]\n", "/c.md": "untouched"}
    assert (contents(corral, dream.outputs[0].memory_store_id), contents(corral, store)) == (tidy, LESSONS)

    changed, removed = corral.http.get(f"/v1/dreams/{dream.id}/diff").json()["data"]
    assert "-- The port is 80.\n+- The port is 8080." in changed["patch"] and removed["change"] == "removed"
    assert changed["citations"] == [{"event_id": fact, "session_id": session.id, "text": "The port is 8080 now."}]
    memories = corral.beta.memory_stores.memories
    doomed = next(each for each in memories.list(store) if each.path == "/b.md")
    memories.update(doomed.id, memory_store_id=store, content="- Something new.\n")
    clash = corral.http.post(f"/v1/dreams/{dream.id}/apply")
    assert clash.status_code == 409 and "/b.md" in clash.text and contents(corral, store)["/a.md"] == LESSONS["/a.md"]
    memories.update(doomed.id, memory_store_id=store, content=LESSONS["/b.md"])
    first = next(each for each in memories.list(store) if each.path == "/a.md")
    memories.update(first.id, memory_store_id=store, content="# Title\n" + LESSONS["/a.md"] + "- Added since.\n")
    assert [corral.http.post(f"/v1/dreams/{dream.id}/apply").json()["paths"] for _ in "12"] == [["/a.md", "/b.md"], []]
    assert contents(corral, store) == tidy | {"/a.md": "# Title\n" + tidy["/a.md"] + "- Added since.\n"}

    with pytest.raises(anthropic.BadRequestError, match="cannot be canceled"):
        corral.beta.dreams.cancel(dream.id)
    assert dream.id in [each.id for each in corral.beta.dreams.list(statuses=["completed", "failed"])]
    assert not list(corral.beta.dreams.list(statuses=["pending"]))
    assert corral.beta.dreams.archive(dream.id) == corral.beta.dreams.archive(dream.id)
    assert dream.id not in [each.id for each in corral.beta.dreams.list()]
    assert dream.id in [each.id for each in corral.beta.dreams.list(include_archived=True)]


def test_a_dreamer_sees_outcomes_and_reports_but_not_inside_children(corral):
    session = teams.team(corral, tools=(), model="scripted")

    def script(request):
        if request.system.startswith("You review"):
            return teams.verdict("satisfied")
        if request.system.startswith("You work."):
            return "Thanks, inwardly." if request.results else Call("send_to_parent", {"message": "It has 12 rows."})
        return "Done." if request.results else teams.start("worker", "Count.")

    corral.model.script = script
    session.turn(teams.outcome("Make a table."))
    corral.model.script = follow_plan
    calls = Call("read_session", {"session_id": session.id}), Call("search_sessions", {"query": "inwardly"})
    read, found = results(corral, stopped(corral, dream_of(corral, store_with(corral, {}), [session.id], *calls).id))
    assert "description: Make a table." in read and "thread_message_received: It has 12 rows." in read
    assert found == "Nothing matches."


def test_a_dreamer_that_tidies_as_it_goes_misses_no_memory_and_revives_none_unawares(tmp_path):
    config = '[models.small]\nprovider = "scripted"\ncontext_window = 8000\nmax_output_tokens = 1000\n'
    with Corral(tmp_path, config) as corral:
        paths = [f"/{number:02} {'long ' * 40}.md" for number in range(20)]
        store, (session, _) = store_with(corral, dict.fromkeys(paths, "")), told(corral, "Hello.")

        def dreamer(request):
            if not request.results:
                return [Call("list_memories", {}), Call("read_memory", {"path": paths[1]})]
            if len(request.results) > 2:
                return "Done."
            memories = corral.beta.memory_stores.memories
            memories.delete(next(m.id for m in memories.list(store) if m.path == paths[1]), memory_store_id=store)
            way_on = json.loads(re.search(r"list_memories (\{.*\})", request.results[0])[1])
            return [Call("list_memories", way_on), write(paths[1], "Back.")]

        corral.model.script = dreamer
        dream = dream_of(corral, store, [session.id], in_place=True, model="small")
        first, empty, second, refusal = results(corral, stopped(corral, dream.id))
        listed = re.findall(r"^/.*\.md", f"{first}\n{second}", re.MULTILINE)
        assert listed == paths[: len(listed)] and empty == "[It is empty.]"
        assert "someone else has deleted" in refusal and paths[1] not in contents(corral, store)


def test_cancel_keeps_what_was_written_and_frees_the_store(shared_corral):
    corral, store = shared_corral, store_with(shared_corral)
    session, _ = told(corral, "Hello.")
    first = dream_of(corral, store, [session.id], write("/new.md", "half"), Pause(600), in_place=True)
    wait_for(lambda: "/new.md" in contents(corral, store))
    with pytest.raises(anthropic.ConflictError, match=first.id):
        dream_of(corral, store, [session.id], in_place=True)
    with pytest.raises(anthropic.BadRequestError, match="Cancel it first"):
        corral.beta.dreams.archive(first.id)
    assert [corral.beta.dreams.cancel(first.id).status for _ in "12"] == ["canceled"] * 2
    assert stopped(corral, first.id).outputs[0].memory_store_id == store
    assert contents(corral, store)["/new.md"] == "half"
    failed = stopped(corral, dream_of(corral, store, [session.id], Fail(400, "No."), in_place=True).id)
    assert failed.status == "failed" and "No." in failed.error.message


def test_bad_requests_name_their_cause(shared_corral):
    corral, (session, _) = shared_corral, told(shared_corral, "Hello.")
    store, archived = ({"type": "memory_store", "memory_store_id": store_with(corral, {})} for _ in "12")
    corral.beta.memory_stores.archive(archived["memory_store_id"])
    read = {"type": "sessions", "session_ids": [session.id]}
    for cause, body in {
        "exactly one": {"inputs": [store, store]},
        "duplicates": {"inputs": [store, read | {"session_ids": [session.id] * 2}]},
        "no session 'sesn_x'": {"inputs": [store, read | {"session_ids": ["sesn_x"]}]},
        "is archived": {"inputs": [archived, read]},
        "since the last dream": {"inputs": [store, {"type": "new_sessions"}]},
        "must be the store": {"output_behavior": archived | {"type": "update_existing"}},
        "speed": {"model": {"id": "scripted", "speed": "fast"}},
        "instructions": {"instructions": "x" * 4097},
    }.items():
        response = corral.http.post("/v1/dreams", json={"inputs": [store, read]} | body)
        assert response.status_code in (400, 404) and cause in response.json()["error"]["message"]


def test_a_small_model_reads_sessions_far_larger_than_its_window(tmp_path):
    config = '[roles]\ndreamer = "small"\n[models.small]\nprovider = "scripted"\n'
    with Corral(tmp_path, config + "context_window = 8000\nmax_output_tokens = 1000\n") as corral:
        session, _ = told(corral, "Hello.")
        session.turn(*(f"FACT-{number} " + "padding " * 300 for number in range(25)))
        store, before = store_with(corral, {}), len(corral.model.requests)

        def dreamer(request):
            if not request.tools:
                return "Notes."
            if not request.results:  # It has to be sent back.
                reminded = "You have not read" in request.texts("user")[-1]
                return Call("read_session", {"session_id": session.id}) if reminded else "Nothing to do."
            page = "\n".join(request.results[-3:]).rpartition("Saved.")[2]
            facts = re.findall(r"\[(sevt_\w+)\] user.message: (FACT-\d+)", page)
            calls = [write(f"/{name}.md", f"[{event_id}]") for event_id, name in facts]
            calls += [
                Call("read_session", json.loads(more)) for more in re.findall(r"read_session (\{.*\})", page)[-1:]
            ]
            return calls or "Done."

        corral.model.script = dreamer
        inputs = [{"type": "memory_store", "memory_store_id": store}, {"type": "new_sessions", "scope": "workspace"}]
        dream = stopped(corral, corral.http.post("/v1/dreams", json={"inputs": inputs}).json()["id"])
        assert (dream.status, dream.model.id) == ("completed", "small")
        assert set(contents(corral, dream.outputs[0].memory_store_id)) == {f"/FACT-{n}.md" for n in range(25)}
        assert max(request.tokens for request in corral.model.requests[before:]) < 8000
        assert "since the last dream" in corral.http.post("/v1/dreams", json={"inputs": inputs}).text


def test_kills_neither_lose_nor_repeat_an_edit_and_others_writes_are_kept(corral):
    store, (session, _) = store_with(corral), told(corral, "Hello.")
    appends = [
        Call("edit_memory", {"path": "/c.md", "old_string": "untouched", "new_string": f"{n} untouched"})
        for n in range(8)
    ]
    made = dream_of(corral, store, [session.id], *([Pause(0.03), each] for each in appends))
    for _ in range(3):
        corral.crash()
        asked = len(corral.model.requests)
        corral.start()
        wait_for(lambda asked=asked: len(corral.model.requests) >= asked + 2)
    dream = stopped(corral, made.id)
    assert dream.status == "completed" and len(list(corral.beta.memory_stores.list())) == 2
    assert contents(corral, dream.outputs[0].memory_store_id)["/c.md"] == "0 1 2 3 4 5 6 7 untouched"

    has_read, go_on = threading.Event(), threading.Event()
    corral.model.script = lambda request: (
        request.results and (has_read.set() or go_on.wait(30)),
        follow_plan(request),
    )[1]
    made = dream_of(
        corral, store, [session.id], Call("read_memory", {"path": "/b.md"}), write("/b.md", ""), in_place=True
    )
    assert has_read.wait(30)
    memories = corral.beta.memory_stores.memories
    memories.update(
        next(m.id for m in memories.list(store) if m.path == "/b.md"), memory_store_id=store, content="Mine."
    )
    go_on.set()
    assert "someone else has written /b.md" in results(corral, stopped(corral, made.id))[1]
    assert contents(corral, store)["/b.md"] == "Mine."


def days_later():
    now = clock.now
    clock.now = lambda: now() + int(os.environ["DAYS"]) * 86_400 * clock.SECOND


def test_a_schedule_dreams_once_a_night_about_what_is_new(tmp_path, database_url):
    with Corral(tmp_path, database=database_url, prepare=days_later, DAYS="0") as corral:
        store = store_with(corral)
        mounted = {"resources": [{"type": "memory_store", "memory_store_id": store}]}
        body = {"memory_store_id": store, "schedule": {"expression": "0 3 * * *", "timezone": "Europe/Paris"}}
        bad = corral.http.post("/v1/dream_schedules", json=body | {"schedule": {"expression": "61 3 * * *"}})
        assert bad.status_code == 400 and "minute" in bad.text
        path = "/v1/dream_schedules/" + corral.http.post("/v1/dream_schedules", json=body).json()["id"]

        def after_night(days):
            due = corral.http.get(path).json()["next_run_at"]
            corral.crash()
            corral.environ["DAYS"] = str(days)
            corral.start()
            wait_for(lambda: corral.http.get(path).json()["next_run_at"] != due)
            return corral.http.get(path).json()

        told(corral, "Without the store.")
        for days in (3, 6):
            session, _ = told(corral, "With the store.", **mounted)
            assert stopped(corral, after_night(days)["last_dream_id"]).inputs[1].session_ids == [session.id]
        assert "since the last dream" in after_night(9)["skipped"] and len(list(corral.beta.dreams.list())) == 2
        assert [corral.http.delete(path).status_code for _ in "12"] == [200, 404]
