import json

import pytest

from corral.cli.failure import Usage
from corral.cli.orders import file, intervals, planner
from corral.testing import Call, Pause, plan
from tests.support.server import bash
from tests.support.terminal import Shell

FIX = bash("echo fixed > calc.py")


@pytest.fixture
def project(cli):
    cli.write("calc.py", "broken\n")
    cli.write("check.sh", "grep -q fixed calc.py\n")
    cli.write("docs/tax.md", "Round half up.\n")
    return cli


def order(objective, rules="protect: [check.sh]\nverify: [sh check.sh]"):
    return f"---\n{rules}\n---\n{objective}\n"


def test_a_failed_order_goes_on_with_a_hint_and_with_the_users_own_edit_to_its_check(project):
    rules = "protect: check.sh\nscope: calc.py\nverify: sh check.sh\nlimits: {attempts: 1}"
    project.write("fix.md", order(plan(bash("echo true > check.sh")), rules))
    failed = project("run", "-C", ".", "-f", "fix.md", code=1)
    assert all(text in failed.stderr for text in ("Receipt", "✗ sh check.sh  exit 1", "restored"))
    assert project.json("ls")[0]["status"] == "failed"
    assert "have not passed their order" in project("apply").stderr

    project.write("check.sh", "grep -q mended calc.py\n")
    done = project.json("run", "-c", plan(bash("echo mended > calc.py")))
    assert done["status"] == "verified"
    assert [change["path"] for change in done["work_order"]["receipt"]["diff"]] == ["calc.py"]
    assert "work_order" not in project.json("run", "-c", "Explain it.")


def test_limits_have_their_exit_codes(cli):
    cli.write("slow.md", order(plan(Pause()), "limits: {time: 0.2s}"))
    slow = cli("run", "-f", "slow.md", "--json", code=4)
    assert json.loads(slow.stdout)["status"] == "out_of_time" and "Interrupted" not in slow.stderr
    steps = [bash(f"seq 2000; touch {number}") for number in range(3)]
    cli.write("dear.md", order(plan(*steps), "limits: {usd: 0.01}\nverify: test -e 2"))
    assert cli.json("run", "-f", "dear.md", code=4)["work_order"]["reason"] == "budget"
    assert cli.json("run", "-c", "--budget", "1")["status"] == "verified"
    cli.write("unsure.md", order(plan(Call("ask_user", {"question": "Which?"})), "on_ask: wait"))
    assert cli.json("run", "-f", "unsure.md", code=3)["question"] == "Which?"


def test_a_dry_run_counts_the_first_request_and_leaves_nothing(project, model):
    project.write("fix.md", order("Fix it.", "inputs: {n: 1}\nsources: [docs/tax.md]\ntools: [read]\nsetup: exit 1"))
    asked, sessions = len(model.requests), project.json("ls")
    runtime = project.json("run", "-C", ".", "-f", "fix.md", "--set", "n=2", "--dry-run")
    parts = {part["kind"]: part["text"] for part in runtime["context"]["parts"]}
    assert runtime["tools"] == ["read"] and runtime["tokens"] > 100
    assert "Round half up." in parts["source"] and 'INPUT_N="2"' in parts["system_prompt"]
    assert (len(model.requests), project.json("ls")) == (asked, sessions)


def test_a_projects_order_gets_its_hosts_only_after_one_yes(cli, model):
    path = str(cli.write(".corral/orders/a.md", order("Work.", "network: [api.example.com]")))
    asked = len(model.requests)
    assert "api.example.com" in cli("run", "-f", path, code=2).stderr and len(model.requests) == asked
    with cli.on_terminal("run", "-f", path) as terminal:
        terminal.wait_for("Grant these")
        terminal.type("y\n")
        assert terminal.exit_code() == 0
    session = cli.api("GET", f"/v1/sessions/{cli.json('run', '-f', 'a')['session_id']}")
    networking = cli.api("GET", f"/v1/environments/{session['environment_id']}")["config"]["networking"]
    assert networking["allowed_hosts"] == ["api.example.com"]
    cli.write(".corral/orders/a.md", order("Work.", "network: [api.example.com, other.example.com]"))
    cli("run", "-f", path, code=2)


def test_a_plan_runs_with_none_of_its_exploration(project, model):
    project.write("diary.txt", "a-dead-end\n")
    exploring = Call("read", {"file_path": "diary.txt"}), bash("touch escaped"), Call("ask_user", {"question": "Up?"})
    assert "Up?" in project("plan", plan(*exploring), "-o", "fix.md", code=3).stderr
    assert model.requests[-1].tools == ["read", "glob", "grep", "recall", "ask_user"]
    assert "a-dead-end" in model.requests[-1].results[0]

    objective = plan(FIX)
    good = order(objective, "sources: [docs/tax.md]\ntools: [bash]\nverify: [sh check.sh, test ! -e escaped]")
    project("plan", "-c", plan(good.replace("tax.md", "vat.md"), f"Here:\n```markdown\n{good}```"), "-o", "fix.md")
    assert "docs/vat.md does not exist" in model.requests[-1].texts("user")[-1]

    asked = len(model.requests)
    assert (
        project.json("run", "-C", ".", "-f", "fix.md", "--allow", "a.example", "--memory", "lessons")["status"]
        == "verified"
    )
    seen = json.dumps([request.body for request in model.requests[asked:]])
    assert "Round half up." in seen and "a-dead-end" not in seen and "Up?" not in seen

    project("handoff", "--goal", "Now the refunds.", "-o", "next.md")
    written = file.read(project.cwd / "next.md")
    handed = written.order
    assert written.needs == file.Needs(network=["a.example"], memory=["lessons"])
    assert handed.objective.startswith("Now the refunds.\n\n## Current state") and "calc.py" in handed.objective
    assert (handed.verify[0], handed.sources) == ("sh check.sh", ["docs/tax.md"])
    assert len([each for each in project.json("ls") if each["title"] == "Now the refunds."]) == 0


def test_a_plan_uses_the_planners_model_and_asks_on_a_terminal(tmp_path, model):
    cli = Shell.under(tmp_path, f'{model.config()}[roles]\nplanner = "scripted-chat"\n').within(tmp_path / "project")
    try:
        with cli.on_terminal("plan", plan(Call("ask_user", {"question": "Up?"})), "-o", "fix.md") as terminal:
            terminal.wait_for("Answer:")
            terminal.type(f"{plan(order('Round up.'))}\n")
            assert terminal.exit_code() == 0
        assert model.requests[-1].model == "scripted-chat"
        assert file.read(cli.cwd / "fix.md").order.objective == "Round up."
    finally:
        cli("down")


def test_eval_compares_orders_models_and_a_handoff(project):
    project.write("late.md", order(plan("Done.", FIX)))
    project.write("never.md", order("Idle.", "verify: false\nlimits: {attempts: 1}"))
    arms = project.json(
        "eval", "late.md", "never.md", "-C", ".", "-m", "scripted,scripted-chat", "--policy", "recent", "-n", "1"
    )
    assert [
        (arm["order"], arm["model"], arm["pass_rate"]["value"], arm["early_stop_rate"]["value"]) for arm in arms
    ] == [
        (name, model, rate, 1)
        for name, rate in (("late.md", 1), ("never.md", 0))
        for model in ("scripted", "scripted-chat")
    ]
    agent = project.api("GET", f"/v1/sessions/{arms[1]['runs'][0]['session_id']}")["agent"]
    assert (agent["model"]["id"], agent["context"]["policy"]) == ("scripted-chat", "recent")

    assert "recnt" in project("eval", "never.md", "--policy", "recent,recnt", "-j", "1", code=2).stderr.splitlines()[0]

    project.write("kept.md", order("Look.", "verify: grep -q fixed calc.py"))
    table = project("eval", "kept.md", "--from", arms[0]["runs"][0]["session_id"], "-n", "1").stdout.splitlines()
    assert [line.split()[3:7] for line in table[1:]] == [
        [start, "1", "100%", "[21%-100%]"] for start in ("continued", "handoff")
    ]


def test_intervals_match_published_values():
    assert intervals.share([True] * 8 + [False] * 2) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert intervals.mean([9, 10, 11]) == pytest.approx((10, 7.516, 12.484), abs=1e-3)
    assert intervals.mean([9, 11] * 8).high == pytest.approx(10 + 2.131 * 0.2582, abs=1e-3)


def test_values_are_read_as_typed_and_survive_being_written():
    rules = "inputs: {v: 1.10, ok: no}\nverify: false\ntools: bash, read\nscope: []\nprotect:\n"
    rules += "limits: {usd: 2, time: 1H 30m}"
    read = file.parse(order("Do it.\n\n---\n\nWell.", rules), "a.md", ["ok=a=b"], ["true"])
    assert read.order.model_dump(exclude_defaults=True) == {
        "objective": "Do it.\n\n---\n\nWell.",
        "inputs": {"v": "1.10", "ok": "a=b"},
        "verify": ["false", "true"],
        "tools": ["bash", "read"],
        "scope": [],
        "limits": {"usd": 2, "time": 5400},
    }
    assert file.parse(read.text(), "a.md") == read


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (order("Go.", "tools: []\nverfy: [a]"), "a.md, line 3: unknown key 'verfy'. Did you mean 'verify'?"),
        (order("Go.", "limits:\n  usd: 1\n  atempts: 2"), "line 4: unknown key 'atempts'. Did you mean 'attempts'?"),
        (order("Go.", "limits: {time: 90}"), "line 2: limits.time: must be a time with its unit"),
        (order("Go.", "verify:\n  - a\n  - echo a: b"), "line 4: verify.1: .* Put it in quotes"),
        (order("Go.", "network: [https://example.com/a]"), "line 2: network.0"),
        (order("Go.", "inputs:\n  test:"), "line 3: the input test has no value"),
        (order(""), "no objective"),
        ("# Title\n" + order("Go."), "line 2: front matter has to open the file"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, error):
    with pytest.raises(Usage, match=error):
        file.parse(text, "a.md")


def test_a_fence_inside_a_planned_order_is_kept():
    objective = "Make it print:\n```\n42\n```\nand stop."
    for reply in (order(objective), f"```md\n{order(objective)}```", f"Here it is.\n\n{order(objective)}"):
        assert planner.order_in(reply, None).order.objective == objective
