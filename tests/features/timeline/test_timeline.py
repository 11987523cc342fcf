"""A session by steps, the history of its context, its relatives, and finding it in a list."""

from corral.cli.reading.transcript import Transcript
from corral.testing import Call, Fail, plan
from tests.support.server import custom_tool, only


def get(session, path, **query):
    return session.corral.http.get(f"{session.path}/{path}", params=query).raise_for_status().json()


def numbers(page):
    return [step["number"] for step in page["data"]]


def test_steps_are_numbered_as_in_the_terminal_and_hold_every_event_once(shared_corral):
    session = shared_corral.session(shared_corral.agent(tools=[]))
    assert get(session, "steps")["total"] == 0
    session.turn(plan(["Trying.", Call("missing", {})], '"is_error":true'))
    session.turn(plan(Fail(400)))
    get(session, "steps")  # Later pages extend what this one has counted.
    session.turn(plan(Call("missing", {}), "Fine."))
    log, terminal = get(session, "events", include="corral")["data"], Transcript()
    steps = get(session, "steps")["data"]
    assert [event for step in steps for event in step["events"]] == log
    for step in steps:
        for event in step["events"]:
            terminal.add(event)
        assert terminal.step == step["number"]

    last = get(session, "steps", limit=2)
    assert (numbers(last), last["total"]) == ([6, 7], 7)
    assert numbers(get(session, "steps", limit=2, last=last["earlier"])) == [4, 5]
    assert numbers(get(session, "steps", limit=3, around=steps[3]["events"][-1]["id"])) == [2, 3, 4]
    assert numbers(get(session, "steps", first=99)) == []
    problems = get(session, "steps", problems=True, limit=2)
    assert (numbers(problems), problems["earlier"]) == ([4, 6], 2)

    rewind = {"before_event_id": steps[4]["events"][0]["id"]}
    shared_corral.http.post(f"{session.path}/rewind", json=rewind).raise_for_status()
    assert [step["number"] for step in get(session, "steps")["data"] if step["undone"]] == [4, 5, 6, 7]
    assert [point["step"] for point in get(session, "context/history")["data"]] == [2, 3]


def test_the_history_agrees_with_the_context_at_each_step(shared_corral):
    session = shared_corral.session(shared_corral.agent(tools=[], system="Be brief."))
    for _ in range(3):
        session.turn("Many words. " * 200)
        get(session, "context/history")
    shared_corral.http.post(f"{session.path}/clear").raise_for_status()
    session.turn("Few.")
    points = get(session, "context/history")["data"]
    for point, request in zip(points, only(session.history(), "span.model_request_start"), strict=True):
        assert abs(sum(point["tokens"].values()) - get(session, "context", at=request.id)["tokens"]) <= 3
    assert [point["marks"] for point in points] == [[], [], [], ["cleared"]]
    assert points[2]["tokens"]["messages"] > 1500 > 50 > points[3]["tokens"]["messages"]
    halves = get(session, "context/history", limit=2)["data"]
    assert [(each["first"], each["last"], each["step"]) for each in halves] == [(2, 4, 4), (6, 8, 6)]


def test_relatives_stay_linked_when_one_between_them_is_deleted(shared_corral):
    def branch(source_id, how, **body):
        return shared_corral.http.post(f"/v1/sessions/{source_id}/{how}", json=body).raise_for_status().json()["id"]

    root = shared_corral.session(title="root")
    root.turn("Hello.")
    middle, leaf = branch(root.id, "fork"), branch(root.id, "fork")
    heir = branch(middle, "handoff", goal="Go on.", title="heir")
    for gone in (middle, leaf):
        shared_corral.beta.sessions.delete(gone)
    family = shared_corral.http.get(f"/v1/sessions/{heir}/family").json()["data"]
    assert [(each["title"], each["how"], each["depth"]) for each in family] == [
        ("root", None, 0),
        (None, "fork", 1),
        ("heir", "handoff", 2),
    ]


def test_sessions_are_found_by_state_and_by_words(shared_corral):
    context = {"context": {"tools": ["ask_user"]}}
    agent = shared_corral.agent(tools=[custom_tool("lookup")], system="Mind the needle.", extra_body=context)
    replies = {
        'A "Needle" 100%': Call("lookup", {}),
        "asks": Call("ask_user", {"question": "Which?"}),
        "fails": Fail(400),
        "ends": "Bye.",
    }
    sessions = {title: shared_corral.session(agent, title=title, metadata={"team": f"of-{title}"}) for title in replies}
    for title, reply in replies.items():
        sessions[title].turn(plan(reply))

    def titles(**query):
        return [
            each["title"]
            for each in shared_corral.http.get("/v1/sessions", params={"agent_id": agent.id, **query}).json()["data"]
        ]

    assert titles(state="waiting") == ["asks", 'A "Needle" 100%']
    assert (titles(state="failed"), titles(state="done"), titles(state="running")) == (["fails"], ["ends"], [])
    sessions["asks"].turn(plan("Thanks."))
    assert titles(state="done") == ["ends", "asks"]
    assert titles(search='"needle"') == titles(search="%") == titles(search="needle") == ['A "Needle" 100%']
    assert titles(search="OF-ends") == titles(search=sessions["ends"].id[5:13]) == ["ends"]
