import pytest

from corral.features.learning import commands
from corral.testing import follow_plan
from tests.support.server import Corral
from tests.support.teams import outcome, verdict


@pytest.fixture(scope="module")
def corral(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running


def drafted(session, what, **params):
    return session.corral.http.post(f"{session.path}/{what}", json=params).raise_for_status().json()


def told(corral, text):
    session = corral.session(corral.agent(tools=()))
    session.turn(text)
    return session


def test_a_models_draft_is_in_the_usage_of_its_session_even_if_it_is_not_used(corral):
    session = told(corral, "Use Redis for the jobs.")

    def requests():
        rows = corral.http.get("/v1/usage", params={"by": "session"}).json()["data"]
        return next(row["requests"] for row in rows if row["id"] == session.id)

    before = session.get().usage.input_tokens
    for what in ("promotion", "skill_draft"):
        assert "was not used" in drafted(session, what)["fault"]
        drafted(session, what, use_model=False)
    assert requests() == 3 and session.get().usage.input_tokens > before
    assert session.turn("Go on.")[-1].stop_reason.type == "end_turn"


@pytest.mark.parametrize(
    ("task", "name", "title"),
    [
        ("Déploie la démo: puis préviens-moi", "deploie-la-demo", "Déploie la démo"),
        ("Mirror https://code.test nightly", "mirror-https-code-test", "Mirror https://code.test nightly"),
        ("发布" * 200, "new-skill", "发布" * 34 + "发…"),
    ],
)
def test_a_skill_is_named_for_its_task(corral, task, name, title):
    draft = drafted(told(corral, task), "skill_draft", use_model=False)
    assert (draft["name"], draft["body"].partition("\n")[0]) == (name, f"# {title}")
    assert task[:20] in draft["description"]


def test_an_outcome_is_a_task_too(corral, monkeypatch):
    monkeypatch.setattr(
        corral.model, "script", lambda asked: verdict("satisfied") if asked.tools else follow_plan(asked)
    )
    assert (
        drafted(told(corral, outcome("Total the invoices.")), "skill_draft", use_model=False)["name"]
        == "total-invoices"
    )


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("npx -y vercel deploy; sudo -E systemctl restart web", ["vercel", "systemctl restart"]),
        ("psql <<< vacuum\npg_dump app", ["psql", "pg_dump"]),
    ],
)
def test_an_action_is_the_program_that_does_the_work(script, names):
    assert [action.name for action in commands.actions_in(script)] == names
