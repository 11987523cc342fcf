from itertools import pairwise

import pytest

from corral.domain.messages import ToolCall
from corral.features.guides.touching import touched
from corral.testing import Call
from tests.support.contexts import frequent_snapshots, get, post
from tests.support.server import Corral, Session, bash
from tests.support.skills import read, repository, told, writing

FILES = {
    "AGENTS.md": "\ufeffROOT rule.\r\nSee [style](docs/style.md).\r\n",
    "CLAUDE.md": "OTHER rule.",
    "docs/style.md": "STYLE rule.",
    "docs/agents.md": "PAGE rule.",
    "api/AGENTS.md": "API rule.",
    "api/v1/routes.py": "",
    "web/CLAUDE.md": "WEB rule.",
    "node_modules/x/AGENTS.md": "FOREIGN rule.",
}


def rules(corral):
    """Those in the last request, in order."""
    words = told(corral.model.requests[-1]).split()
    return [word for word, following in pairwise(words) if following == "rule."]


def test_guides_come_when_they_are_needed_and_stay(tmp_path, origin):
    with Corral(tmp_path, origin.config, prepare=frequent_snapshots) as corral:
        session = corral.session(resources=[repository(origin, "shop", FILES)])
        session.do(bash("ls shop/docs shop/node_modules/x"))
        assert rules(corral) == ["ROOT"]
        (point,) = session.send("A point to come back to.")
        session.settle()
        session.do(read("shop/api/v1/routes.py"), bash("cd shop"))
        assert rules(corral) == ["ROOT", "API"]
        session.do(bash("wc -c web/*"), read("api/v1/routes.py"))
        before = corral.model.requests[-1].items
        corral.crash()
        corral.start()
        session.do(read("api/v1/routes.py"))
        assert rules(corral) == ["ROOT", "API", "WEB"] and corral.model.requests[-1].items[: len(before)] == before

        for _ in range(2):
            post(session, "/compact")
            session.do()
            assert rules(corral) == ["ROOT", "API", "WEB"]
        Session(corral, post(session, "/fork")["id"]).do()
        assert rules(corral) == ["ROOT", "API", "WEB"]
        Session(corral, post(session, "/handoff", goal="Finish.")["id"]).do()
        assert rules(corral) == ["ROOT"] and corral.model.requests[-1].items[0].text.startswith("<guide")
        post(session, "/clear")
        session.do()
        assert rules(corral) == ["ROOT"]
        post(session, "/rewind", before_event_id=point.id)
        session.do(Call("grep", {"pattern": "x", "path": "/workspace/shop/web"}))
        assert rules(corral) == ["ROOT", "WEB"]


def test_a_changed_guide_is_told_with_the_next_message(served):
    session = served.session()
    session.do(writing({"Agents.md": "FIRST rule."}), writing({"Agents.md": "SECOND rule."}))
    assert rules(served) == ["FIRST"]
    session.do(bash("mv Agents.md real.md; ln -s real.md CLAUDE.md"))
    assert rules(served) == ["FIRST", "SECOND", "SECOND"]
    session.do()
    assert "The guide /workspace/Agents.md no longer applies." in told(served.model.requests[-1])
    post(session, "/compact")
    session.do()
    assert rules(served) == ["SECOND"]


def test_an_oversized_guide_is_cut_and_flagged(served):
    session = served.session(served.agent(extra_body={"context": {"budget_tokens": 10_000}}))
    session.do(writing({"AGENTS.md": "Short."}))
    assert not get(session, "/context")["health"]["signals"]["oversized_guide"]["tripped"]
    session.do(bash("seq 300000 > AGENTS.md"))
    session.do()
    view = get(session, "/context")
    signal, guide = view["health"]["signals"]["oversized_guide"], [p for p in view["parts"] if p["kind"] == "guide"][-1]
    assert signal["tripped"] and "/workspace/AGENTS.md" in signal["detail"]
    assert guide["tokens"] < 2600 and "The rest begins in line" in guide["text"]


@pytest.mark.parametrize(
    ("name", "given", "folder"),
    [
        ("edit", {"file_path": "../b/x.py"}, "/workspace/b"),
        ("glob", {"pattern": "src/**/*.py"}, "/workspace/a/src"),
        ("bash", {"command": 'cat "my docs/x"'}, "/workspace/a/my docs"),
        ("bash", {"command": r"ls my\ docs"}, "/workspace/a/my docs"),
        ("bash", {"command": "(cd /workspace/b && pytest --rootdir=c tests/x.py::y)"}, "/workspace/b/tests"),
        ("bash", {"command": 7}, "/workspace/a"),
    ],
)
def test_a_call_touches_the_folders_that_it_names(name, given, folder):
    found = touched([ToolCall("id", name, given)], "/workspace", "/workspace/a")
    assert {folder, "/workspace"} <= found and "/workspace/elsewhere" not in found
