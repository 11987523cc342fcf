from corral.features.replay.routes import MOST_CHARACTERS
from corral.testing import Call


def replayed(session, **query):
    return session.corral.http.get(session.path + "/replay", params=query)


def test_a_replay_follows_the_agent_leaves_out_what_was_rewound_and_logs_nothing(shared_corral):
    agent = shared_corral.agent(extra_body={"context": {"policy": "recent", "budget_tokens": 9000}})
    session = shared_corral.session(agent)
    assert replayed(session).json()["requests"] == 0
    session.do(Call("update_state", {"objective": "Ship."}), "Noted.")
    second = next(event for event in session.turn("Again.") if event.type == "user.message")
    history, replay = session.history(), replayed(session).json()
    assert (replay["model"], replay["policy"], replay["budget_tokens"]) == ("scripted", "recent", 9000)
    assert replay["requests"] == 3 and session.history() == history
    shared_corral.http.post(session.path + "/rewind", json={"before_event_id": second.id}).raise_for_status()
    assert replayed(session).json()["requests"] == 2


def test_what_is_unknown_is_refused_by_name(shared_corral):
    session = shared_corral.session()
    for field, value in {"policy": "newest", "model": "no-such-model"}.items():
        refusal = replayed(session, **{field: value})
        assert refusal.status_code == 400 and value in refusal.text
    assert "budget_tokens" in replayed(session, budget_tokens=5).json()["error"]["message"]
    assert shared_corral.http.get("/v1/sessions/sesn_none/replay").status_code == 404


def test_a_log_past_the_limit_is_refused(shared_corral):
    session = shared_corral.session()
    for _ in range(MOST_CHARACTERS // 10**6):
        shared_corral.http.post(session.path + "/pins", json={"text": "x" * 10**6}).raise_for_status()
    assert "too long to replay" in replayed(session).json()["error"]["message"]
