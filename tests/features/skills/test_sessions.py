from corral.cli import directory
from corral.cli.client import Address, Client
from corral.testing import plan
from tests.support.contexts import get, post
from tests.support.directories import Project, Run
from tests.support.server import Session, bash, only, said
from tests.support.skills import custom, read, repository, skill_text, told, upload, writing
from tests.support.teams import start

RULE = "Round half to even, and never before the last step."


def last(corral):
    return told(corral.model.requests[-1])


def test_a_skill_is_a_line_until_it_is_read_and_then_outlasts_compactions(served):
    body = f"# Invoices\n{RULE}\n" + "Filler line.\n" * 40
    agent = served.agent(
        skills=[custom(upload(served, "invoices", body)), custom(upload(served, "unread", "Never shown."))],
        extra_body={"context": {"budget_tokens": 6000}},
    )
    session = served.session(agent)
    session.turn("Hello.")
    assert "invoices (/workspace/skills/invoices/SKILL.md): All about invoices." in last(served)
    assert RULE not in last(served)
    begun = len(served.model.requests)
    session.do(read("skills/invoices/SKILL.md"))
    for turn in range(3):
        session.do(*(bash(f"seq {turn}{step} 2000") for step in range(2)))
        session.do(bash(f"seq {turn} 3000"), bash(f"seq {turn} 4000"))
        post(session, "/compact")
    session.do()
    requests = [request for request in served.model.requests[begun + 1 :] if request.tools]
    assert [told(request).count(body.strip()) for request in requests] == [1] * len(requests)
    assert "Never shown." not in last(served)
    assert [part["kind"] for part in get(session, "/context")["parts"] if RULE in part["text"]] == ["skill"]
    post(session, "/clear")
    session.do()
    assert RULE not in last(served) and "All about invoices." in last(served)


def test_skills_are_read_only_unseen_by_git_and_fixed_when_the_session_begins(served):
    skill = upload(served, "sums", "One.", **{"bin/run": b"#!/bin/sh\necho ran"})
    agent = served.agent(skills=[custom(skill), {"type": "anthropic", "skill_id": "xlsx"}])
    session = served.session(agent)
    session.do()
    upload(served, "sums", "Two.", to=skill)
    results = session.do(
        bash("git init -q; echo a > a; git status -s; skills/sums/bin/run; tail -1 skills/sums/SKILL.md"),
        bash("touch skills/sums/x"),
        read("/workspace/skills/xlsx/SKILL.md"),
    )
    assert said(results[0]) == "?? a\nran\nOne.\n" and "Read-only" in said(results[1])
    assert "openpyxl" in said(results[2]) and "skills" not in served.http.get(session.path + "/diff").text
    fork = Session(served, post(session, "/fork")["id"])
    assert said(fork.do(bash("git status -s; tail -1 skills/sums/SKILL.md"))[0]).endswith("]\n?? a\nOne.\n")
    assert said(served.session(agent).do(bash("tail -1 skills/sums/SKILL.md"))[0]) == "Two.\n"

    orphan = served.session(agent)
    served.beta.skills.delete(skill.id)
    events = orphan.turn(plan(bash("ls skills")))
    assert skill.id in only(events, "session.error")[0].error.message
    assert said(only(events, "agent.tool_result")[0]).startswith("xlsx\n") and "All about sums" not in last(served)


def test_a_repositorys_own_folder_is_not_covered(served, origin):
    clone = repository(origin, "covered", {"skills/sums/own": "own"}, mount_path="/workspace")
    agent = served.agent(skills=[custom(upload(served, name, "Mounted.")) for name in ("sums", "free")])
    session = served.session(agent, resources=[clone])
    aside = "/mnt/session/skills/sums/SKILL.md"
    (result,) = session.do(bash(f"git status -s; ls skills/sums; tail -qn1 {aside} skills/free/SKILL.md"))
    assert said(result) == "own\nMounted.\nMounted.\n" and aside in served.model.requests[-1].system


def test_a_clones_skills_are_known_with_its_first_result(served, origin):
    files = {
        ".claude/skills/deploy/SKILL.md": "\ufeff" + skill_text("deploy", RULE).replace("\n", "\r\n"),
        ".agents/skills/review/skill.md": skill_text("review"),
        ".claude/skills/review/SKILL.md": skill_text("review"),
        ".corral/skills/broken/SKILL.md": "---\nname: [\n---\nStill useful.",
        "tools/linked/SKILL.md": skill_text("linked"),
        "node_modules/x/.claude/skills/foreign/SKILL.md": skill_text("foreign"),
    }
    (outside := origin.home / "outside").mkdir()
    (outside / "SKILL.md").write_text(skill_text("outside"))
    links = {
        ".claude/skills/linked": "../../tools/linked",
        ".claude/skills/out": outside,
        ".agents/skills/loop": "loop",
    }
    session = served.session(resources=[repository(origin, "app", files, links)])
    origin.open.clear()
    session.turn("The first token does not wait for the clone.")
    origin.open.set()
    session.do(bash("true"))
    seen = last(served)
    assert "deploy (/workspace/app/.claude/skills/deploy/SKILL.md): All about deploy." in seen
    assert [seen.count(f"All about {name}.") for name in ("review", "linked", "foreign", "outside")] == [1, 1, 0, 0]
    assert "broken/SKILL.md): [Its front matter cannot be read: line" in seen and RULE not in seen

    session.do(bash("cd app/.claude/skills/deploy && cat SKILL.md"))
    session.do(writing({"/workspace/.corral/skills/new/SKILL.md": skill_text("new")}))
    assert "All about new." in last(served)
    post(session, "/compact")
    session.do()
    assert last(served).count("<workspace_skills>") == 1 and RULE in last(served)


def test_many_skills_take_a_share_of_the_budget(served):
    session = served.session(served.agent(extra_body={"context": {"budget_tokens": 8000}}))
    text = skill_text("s$n", description="word " * 200)
    make = f'for n in $(seq 90); do mkdir -p .agents/skills/s$n; echo "{text}" > .agents/skills/s$n/SKILL.md; done'
    session.do(bash(make))
    (index,) = [part for part in get(session, "/context")["parts"] if part["kind"] == "skills"]
    assert index["tokens"] < 1600 and "more: search for SKILL.md" in index["text"]


def test_a_users_directory_brings_its_guide_and_skills_and_gets_none_back(served, tmp_path, monkeypatch):
    monkeypatch.setenv("CORRAL_DATA", str(tmp_path / "data"))
    files = {"AGENTS.md": RULE, ".corral/skills/local/SKILL.md": skill_text("local"), "skills/sums/own": "own"}
    project = Project(tmp_path / "project").write(files).commit()
    agent = served.agent(skills=[custom(upload(served, name)) for name in ("sums", "free")])
    sent = directory.send(Client(Address(served.url, served.key)), project.path)
    run = Run(served, session_id=served.session(agent, extra_body=sent).id)
    run.turn("Hello.")
    guide, index, task = served.model.requests[-1].texts("user")
    assert RULE in guide and "All about local." in index and task == "Hello."
    assert "/mnt/session/skills/sums/" in last(served) and "/workspace/skills/free/" in last(served)
    assert not list((served.data / "sandboxes").glob(f"*/{run.id}"))
    assert (
        run.sh("echo new > new; git status -s; ls skills/*") == "?? new\nskills/free:\nSKILL.md\n\nskills/sums:\nown\n"
    )
    assert list(run.apply()) == ["new"] and not (project.path / "skills/free").exists()


def test_the_sandbox_holds_every_agents_skills_and_each_thread_is_told_of_its_own(served):
    worker = served.agent(name="worker", model="scripted-chat", skills=[custom(upload(served, "sums", "Worker's."))])
    roster = {"type": "coordinator", "agents": [worker.id]}
    session = served.session(served.agent(skills=[custom(upload(served, "sums", "Lead's."))], multiagent=roster))
    begun = len(served.model.requests)
    session.do(start("worker", plan(read("/workspace/skills/sums-2/SKILL.md"))))
    newest = {request.model: request for request in served.model.requests[begun:]}
    lead, child = newest["scripted"], newest["scripted-chat"]
    assert "skills/sums/" in lead.system and "sums-2" not in lead.system
    assert "skills/sums-2/" in child.system and "skills/sums/" not in child.system and "Worker's." in child.results[0]
    assert said(session.do(bash("tail -qn1 skills/sums/SKILL.md skills/sums-2/SKILL.md"))[0]) == "Lead's.\nWorker's.\n"
