"""`recall`, `search_log` and the routes, on a real server."""

import base64
import json
import re

import pytest

from corral.testing import Call, plan
from tests.models.support import pdf, picture
from tests.support.server import Session, bash, custom_tool, only


@pytest.fixture
def session(shared_corral):
    return shared_corral.session(
        shared_corral.agent(tools=[custom_tool("look")], extra_body={"context": {"budget_tokens": 20_000}})
    )


def looked(session, *content, **arguments):
    """Has the model call the client's tool, and answers. Returns the ids of the call and of the result."""
    (call,) = only(session.turn(plan(["Looking.", Call("look", arguments)])), "agent.custom_tool_use")
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    events = session.turn({"type": "user.custom_tool_result", "custom_tool_use_id": call.id, "content": blocks})
    return call.id, only(events, "user.custom_tool_result")[0].id


def heard(session, tool, **arguments):
    """What the model gets from a call."""
    session.do(Call(tool, arguments))
    return session.corral.model.requests[-1].results[-1]


def recall(session, event_id, **more):
    return heard(session, "recall", event_id=event_id, **more)


def headed(text):
    return re.findall(r"^\[(sevt_\w+)", text, re.MULTILINE)


def post(session, path, **body):
    return session.corral.http.post(session.path + path, json=body).raise_for_status().json()


def own_results(session):
    query = {"include": "corral", "types[]": "corral.tool_result"}
    return session.corral.http.get(f"{session.path}/events", params=query).json()["data"]


def test_a_hit_deep_in_a_cut_result_leads_to_its_place(shared_corral):
    session = shared_corral.session(shared_corral.agent(extra_body={"context": {"budget_tokens": 12_000}}))
    (result,) = session.do(bash("seq 1 2000; echo fact-$((1001)); seq 2001 4000"))
    assert "fact-1001" not in shared_corral.model.requests[-1].results[-1]
    found = heard(session, "search_log", query="fact-1001")
    hit = re.search(rf"\[{result.id} agent.tool_result, offset (\d+)\]\n([^\[]*)", found)
    assert "2000\nfact-1001\n2001" in hit[2]
    assert "2000\nfact-1001\n2001" in recall(session, result.id, offset=int(hit[1]))[:500]
    assert not only(session.history(), "corral.tool_use"), "stock clients see none of this"


def test_pages_enter_the_context_uncut_and_add_up_to_the_event(session):
    whole = "\n".join(f'"{number}" é中\t' * (number % 7) for number in range(1000)) + "x" * 17_000
    _, result_id = looked(session, whole)
    arguments, pages = {"event_id": result_id}, []
    while arguments:
        page = heard(session, "recall", **arguments)
        body, way_on = re.fullmatch(
            r"\[.*?\]\n(.*?)(?:\n\[[\d,]+ more characters: recall (.*)\])?", page, re.S
        ).groups()
        pages.append(body)
        arguments = way_on and json.loads(way_on)
    assert len(pages) > 2 and "".join(pages) == whole
    assert "past the end" in recall(session, result_id, offset=10**9)


def test_parallel_recalls_share_the_room(session):
    _, result_id = looked(session, "word " * 20_000)
    session.do([Call("recall", {"event_id": result_id, "offset": offset}) for offset in range(5)])
    pages = session.corral.model.requests[-1].results[-5:]
    assert all("more characters: recall" in page and "Cut here" not in page for page in pages)


def test_a_call_a_step_and_neighbours(session):
    call_id, result_id = looked(session, "the view", where='line one\n"two"')
    history = session.history()
    (asked,), (looking, done) = only(history, "user.message"), only(history, "agent.message")
    together = recall(session, call_id)
    assert headed(together) == [call_id, result_id] and 'where: line one\n"two"' in together and "the view" in together
    assert f"for {call_id} (look where: line one" in recall(session, f" [{result_id}]")
    step = only(history, "span.model_request_start")[0]
    assert headed(recall(session, step.id)) == [looking.id, call_id, result_id]
    assert headed(recall(session, result_id, before=2, after=1)) == [looking.id, call_id, result_id, done.id]
    around = recall(session, looking.id, before=9, after=50)
    assert headed(around)[:2] == [asked.id, looking.id] and "corral.tool_" not in around
    assert "stop_reason.type: end_turn" in recall(session, history[-1].id)


def test_images_and_pdfs_come_back_as_themselves(session):
    def block(kind, media_type, data):
        return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}

    image, document = base64.b64encode(picture()).decode(), base64.b64encode(pdf("page one")).decode()
    blocks = block("image", "image/png", image), block("document", "application/pdf", document) | {"title": "Q3 audit"}
    _, result_id = looked(session, "two files", *blocks)
    post(session, "/clear")
    assert headed(heard(session, "search_log", query="audit"))[0] == result_id
    way_on = re.search(r"recall (\{.*\})", recall(session, result_id))[1]
    heard(session, "recall", **json.loads(way_on))
    request = session.corral.model.requests[-1]
    assert request.texts("image") == [f"data:image/png;base64,{image}"]
    assert request.texts("document") == [f"data:application/pdf;base64,{document}"]


def test_mistakes_get_answers_that_say_what_to_do(session):
    (elsewhere,) = session.corral.session(session.corral.agent(tools=[])).send("private")
    for event_id in ("call_1", "", "a\0", elsewhere.id):
        assert "find the event with search_log" in recall(session, event_id)
    for arguments in ({}, {"event_id": "a", "before": -1}, {"id": "a"}):
        assert "The fields are: event_id, before, after, offset" in heard(session, "recall", **arguments)
    assert all(result["is_error"] for result in own_results(session))
    assert heard(session, "search_log", query="\0 -> ").startswith("Nothing in the log matches")


def test_nothing_brings_back_what_the_user_excluded(session):
    call_id, result_id = looked(session, "the password is swordfish")
    assert "swordfish" in recall(session, result_id) and "swordfish" in heard(session, "search_log", query="password")
    copies = [result["id"] for result in own_results(session)]
    exclusion = post(session, "/exclusions", event_ids=[result_id])
    for event_id in (result_id, *copies):
        assert "The user took" in recall(session, event_id)
    history = session.history()
    step, first = only(history, "span.model_request_start")[0], only(history, "user.message")[0]
    answers = [recall(session, call_id), recall(session, step.id), recall(session, first.id, after=9)]
    assert all(call_id in answer and "swordfish" not in answer for answer in answers)
    assert "swordfish" not in heard(session, "search_log", query="password")
    session.corral.http.delete(f"{session.path}/exclusions/{exclusion['id']}").raise_for_status()
    assert "swordfish" in recall(session, result_id)


def test_what_no_longer_holds_is_marked_and_is_no_neighbour(session):
    session.turn("first")
    old_pin = post(session, "/pins", text="port 80")["id"]
    post(session, "/pins", text="port 443", supersedes=old_pin)
    session.turn("a wrong turn")
    first, wrong = only(session.history(), "user.message")
    post(session, "/rewind", before_event_id=wrong.id, files=False)
    around = recall(session, first.id, after=9)
    assert "port 443" in around and "port 80" not in around and "wrong turn" not in around
    assert "no longer pinned]\nport 80" in recall(session, old_pin)
    undone = recall(session, wrong.id, after=9)
    assert "undone by a rewind]\na wrong turn" in undone and len(headed(undone)) == 2


def test_both_tools_reach_back_through_handoffs_while_the_source_exists(session):
    _, result_id = looked(session, "the bridge holds 40 tonnes")
    _, secret_id = looked(session, "the bridge code is 7171")
    post(session, "/exclusions", event_ids=[secret_id])
    second = Session(session.corral, post(session, "/handoff", goal="Go on.")["id"])
    third = Session(session.corral, post(second, "/handoff", goal="Finish.")["id"])
    assert "40 tonnes" in recall(third, result_id) and "The user took" in recall(third, secret_id)
    found = heard(third, "search_log", query="bridge")
    assert result_id in headed(found) and "7171" not in found
    session.api.delete(session.id)
    assert "There is no event" in recall(third, result_id)
    assert result_id not in headed(heard(third, "search_log", query="bridge"))


def test_a_fork_finds_the_shared_past_and_outlives_its_parent(session):
    _, result_id = looked(session, "shared past")
    assert headed(heard(session, "search_log", query="past"))[0] == result_id
    fork = Session(session.corral, post(session, "/fork")["id"])
    session.api.delete(session.id)
    assert headed(heard(fork, "search_log", query="past"))[0] == result_id


def test_the_routes_find_an_event_and_return_it(session):
    image = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(picture()).decode()}
    _, result_id = looked(session, "a plum", {"type": "image", "source": image})

    def get(path, **query):
        return session.corral.http.get(session.path + path, params=query)

    hit = {"event_id": result_id, "type": "user.custom_tool_result", "passage": "a plum", "offset": 0, "exact": True}
    assert get("/search", query="PLUM").json() == {"data": [hit]}
    assert len(get("/search", query="looking plum", limit=1).json()["data"]) == 1
    assert get(f"/events/{result_id}").json() in get("/events").json()["data"]
    assert get(f"/events/{result_id}").json()["content"][1]["source"] == image
    assert [get("/search", **query).status_code for query in ({}, {"query": "a" * 8001})] == [400, 400]

    ours = next(event["id"] for event in get("/events", include="corral").json()["data"] if "corral." in event["type"])
    assert get(f"/events/{ours}").json()["id"] == ours
    assert "sevt_none" in get("/events/sevt_none").json()["error"]["message"]
    for path in ("/search?query=plum", f"/events/{result_id}"):
        assert session.corral.http.get(f"/v1/sessions/sesn_none{path}").status_code == 404
