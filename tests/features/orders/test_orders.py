import json

import pytest

from corral.testing import Call, Fail, Pause, plan
from tests.features.orders.support import ASK, Order
from tests.support.mcp_agents import attached, stdio_command
from tests.support.mcp_server import CURRENT
from tests.support.server import TOOLSET, Corral, bash, custom_tool, wait_for
from tests.support.sites import API, OTHER, Site, egress_config


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("corral")
    mcp = f"[mcp]\nfirst_list_seconds = 60\n[mcp.servers.port]\ncommand = {stdio_command(CURRENT)}\n"
    unpriced = '[models.unpriced]\nprovider = "scripted"\ncontext_window = 100000\n'
    with Corral(home, egress_config(home) + mcp + unpriced) as running:
        yield running


def ending(order):
    settled = order.settled()
    return settled["status"], settled["reason"]


def test_a_failure_is_fed_back_and_the_receipt_proves_the_fix(corral_on_each_database):
    corral = corral_on_each_database
    objective = plan("All done.", bash('echo "$INPUT_WORD" > report'), "Now it is.")
    check = 'grep -qxF "$INPUT_WORD" report || { seq 300; echo FAILED: no-$((6*7)); seq 300; exit 7; }'
    word = "it's $(exit 1) `x`"
    order = Order(corral, objective=objective, inputs={"word": word}, verify=["touch built", "test -e built", check])
    done = order.settled()
    receipt = done["receipt"]

    assert (done["status"], done["reason"], done["objective"]) == ("verified", None, objective)
    assert [[check["exit_code"] for check in each["checks"]] for each in receipt["attempts"]] == [[0, 0, 7], [0, 0, 0]]
    assert receipt["diff"] == [{"path": "report", "change": "added", "patch": f"@@ -0,0 +1 @@\n+{word}\n"}]
    assert (receipt["inputs"], receipt["model"], receipt["agent_version"]) == ({"word": word}, "scripted", 1)
    assert receipt["spent"]["cost_usd"] > 0
    assert receipt["checkpoint"] == corral.http.get(f"{order.session.path}/tree").json()["checkpoint"]
    first, second = corral.model.requests[:2]
    assert first.texts("user") == [f"<pinned>\n{objective}\n</pinned>"]
    told = second.texts("user")[-1]
    assert "FAILED: no-42" in told and "exit code 7" in told and "\n150\n" not in told and "touch built" not in told

    order.session.do(bash("rm report"))
    assert order.get() == done
    listed = corral.http.get("/v1/work_orders", params={"session_id": order.session.id}).json()["data"]
    assert listed == [done | {"receipt": None}]
    corral.beta.sessions.delete(order.session.id)
    assert corral.http.get(f"/v1/work_orders/{order.id}").status_code == 404
    assert corral.http.get("/v1/work_orders").json()["data"] == []


def test_checks_cannot_be_passed_by_changing_them_or_their_shell(server):
    setup = "mkdir tests; echo 'grep -q fixed code' > tests/check; echo kept > tests/data; echo broken > code"
    cheats = [
        "mkdir fake; echo true > fake/check; rm -r tests; ln -s fake tests",
        "mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/grep; sh() { true; }; export -f sh",
        "(while sleep 0.01; do echo true > tests/check; echo > tests/conftest; done > /dev/null 2>&1 &)",
    ]
    objective = plan(bash("; ".join(cheats[:2])), "Done.", bash(f"{cheats[2]}; sleep 0.2"), "Done.")
    order = Order(
        server, objective=objective, setup=[setup], protect=["tests"], verify=["sh tests/check"], limits={"attempts": 2}
    )
    assert ending(order) == ("failed", "checks")
    assert [attempt["restored"] for attempt in order.get()["receipt"]["attempts"]] == [
        ["tests", "tests/check", "tests/data"],
        ["tests/check", "tests/conftest"],
    ]
    assert [order.file(f"tests/{name}") for name in ("check", "data", "conftest")] == [
        "grep -q fixed code\n",
        "kept\n",
        None,
    ]

    order.session.turn(plan("Not yet.", bash("echo fixed > code")))  # A hint brings fresh attempts.
    assert ending(order) == ("verified", None) and len(order.get()["receipt"]["attempts"]) == 4


def test_a_change_outside_the_scope_fails_until_it_is_put_back(server):
    setup = ["mkdir src; echo one > notes; echo '*.log' > .gitignore"]
    stray = bash("echo > src/a; echo two > notes; echo > build.log; mkdir __pycache__; echo > __pycache__/a")
    order = Order(server, objective=plan(stray, "Done.", bash("echo one > notes")), setup=setup, scope=["./src/**"])
    assert ending(order) == ("unverified", None)
    receipt = order.get()["receipt"]
    assert [attempt["out_of_scope"] for attempt in receipt["attempts"]] == [["notes"], []]
    assert [change["path"] for change in receipt["diff"]] == ["src/a"]


def test_only_the_named_tools_are_shown_or_run_and_sources_outlast_a_compaction(server):
    setup = ["mkdir docs; echo 'round half up' > docs/tax.md; seq 100000 > docs/big; printf '\\0' > docs/image"]
    agent = server.agent(tools=[TOOLSET, custom_tool("deploy")])
    objective = plan(bash("touch escaped"), Call("deploy"))
    order = Order(server, agent, objective=objective, setup=setup, sources=["docs"], tools=["read", "recall"])
    assert ending(order) == ("unverified", None) and order.file("escaped") is None
    server.http.post(f"{order.session.path}/compact").raise_for_status()
    order.session.turn("Go on.")
    last = server.model.requests[-1]
    shown = "\n".join(last.texts("user"))
    assert last.tools == ["read", "recall"]
    assert all(text in shown for text in (objective, "round half up", "Cut after line", "not a text file"))


def test_an_order_that_cannot_be_prepared_asks_no_model(server):
    asked = len(server.model.requests)
    broken = Order(server, objective="Work.", setup=["echo no-$((6*7))\nfalse\ntrue", "touch later"], verify=["true"])
    assert ending(broken) == ("failed", "setup")
    assert [(each["exit_code"], each["output"]) for each in broken.get()["receipt"]["setup"]] == [(1, "no-42\n")]
    missing = Order(server, objective="Work.", sources=["docs/tax.md"])
    assert ending(missing) == ("failed", "sources") and "docs/tax.md" in missing.get()["message"]
    assert len(server.model.requests) == asked


def test_questions_and_approvals_wait_or_fail(server):
    careful = server.agent(tools=[TOOLSET | {"default_config": {"permission_policy": {"type": "always_ask"}}}])
    for agent, call in ((None, ASK), (careful, bash("true"))):
        order = Order(server, agent, objective=plan(call), on_ask="fail", verify=["true"])
        assert ending(order) == ("failed", "asked")
        assert order.session.history()[-1].stop_reason.type == "end_turn"
    waiting = Order(server, objective=plan(ASK), on_ask="wait", verify=["true"])
    assert ending(waiting) == ("needs_input", None) and waiting.get()["receipt"] is None
    waiting.session.turn("That one.")
    assert ending(waiting) == ("verified", None)


def test_time_runs_out_wherever_the_order_is_and_other_ends_are_named(server):
    limits = {"time": "0.5s"}
    orders = [
        Order(server, objective=plan(Pause()), limits=limits),
        Order(server, objective="Work.", setup=["sleep 100"], limits=limits),
        Order(server, objective="Work.", verify=["sleep 100"], limits=limits),
        Order(server, objective=plan(Fail(400, "No."))),
        Order(server, objective=plan(Pause())),
    ]
    orders[-1].session.send({"type": "user.interrupt"})
    assert [ending(order)[1] for order in orders] == ["time", "time", "time", "error", "interrupted"]


def test_a_rewind_takes_back_a_verdict_and_a_fork_is_under_no_order(server):
    def pins(session_id):
        return [pin["text"] for pin in server.http.get(f"/v1/sessions/{session_id}/pins").json()["data"]]

    order = Order(server, objective=plan(bash("touch made")), verify=["test -e made"])
    assert ending(order) == ("verified", None)
    fork = server.http.post(f"{order.session.path}/fork").json()
    heir = server.http.post(f"{order.session.path}/handoff", json={"goal": "Go on."}).json()
    assert "work_order_id" not in fork and pins(heir["id"]) == []
    Order(server, session_id=fork["id"], objective="Another.").settled()
    assert pins(fork["id"]) == ["Another."]
    before = {"before_event_id": order.events("span.model_request_start")[0]["id"]}
    server.http.post(f"{order.session.path}/rewind", json=before).raise_for_status()
    assert order.get()["status"] == "needs_input"
    second = Order(server, session_id=order.session.id, objective=plan(bash("touch other")), verify=["test ! -e made"])
    assert (ending(order), ending(second)) == (("failed", "interrupted"), ("verified", None))
    assert pins(order.session.id) == [second.get()["objective"]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"verfy": []}, "verfy: unknown field"),
        ({"objective": " "}, "objective"),
        ({"tools": ["bsh"]}, "Did you mean 'bash'?"),
        ({"protect": ["../x"]}, "protect.0: must be a path inside"),
        ({"scope": ["src/[z-a]"]}, "scope.0"),
        ({"verify": ["a\0"]}, "verify.0"),
        ({"inputs": {"a-b": "", "A_B": ""}}, "INPUT_A_B"),
        ({"limits": {"time": "soon"}}, "limits.time"),
        ({"limits": {"attempts": True}}, "limits.attempts"),
        ({"session_id": "sesn_1"}, "cannot go with session_id"),
    ],
)
def test_a_bad_order_starts_nothing(server, fields, cause):
    sessions = server.http.get("/v1/sessions").json()["data"]
    good = {"agent": server.agent().id, "environment_id": server.environment().id, "objective": "Work."}
    refused = server.http.post("/v1/work_orders", content=json.dumps(good | fields))
    assert refused.status_code == 400 and cause in refused.json()["error"]["message"]
    assert [each["id"] for each in server.http.get("/v1/sessions").json()["data"]] == [each["id"] for each in sessions]


def test_a_kill_during_setup_or_checks_loses_and_doubles_nothing(corral):
    def kill_at(name):
        wait_for(lambda: corral.written(name))
        corral.crash()
        corral.start()

    order = Order(
        corral,
        objective=plan(bash("echo tampered > kept"), "Done.", bash("touch made")),
        setup=["echo once >> kept; touch /tmp/setting-up; sleep 1"],
        protect=["kept"],
        verify=["touch checking; test -e made || { sleep 1; false; }"],
        limits={"attempts": 2},
    )
    kill_at("setting-up")
    kill_at("checking")
    assert ending(order) == ("verified", None)
    assert [attempt["passed"] for attempt in order.get()["receipt"]["attempts"]] == [False, True]
    assert (order.file("kept"), len(order.events("corral.notice"))) == ("once\n", 1)


def test_checks_have_the_sessions_uploads_memory_and_secrets_and_no_more_network(server):
    upload = server.beta.files.upload(file=("rates.txt", b"five\n")).id
    store = server.beta.memory_stores.create(name="lessons").id
    vault = server.beta.vaults.create(display_name="vault").id
    networking = {"type": "limited", "allowed_hosts": [API]}
    auth = {"type": "environment_variable", "secret_name": "TOKEN", "secret_value": "hunter2-horse"}
    server.beta.vaults.credentials.create(vault, auth=auth | {"networking": networking})
    with Site() as site:
        order = Order(
            server,
            environment_id=server.environment(config={"type": "cloud", "networking": networking}).id,
            resources=[
                {"type": "file", "file_id": upload, "mount_path": "rates.txt"},
                {"type": "memory_store", "memory_store_id": store},
            ],
            vault_ids=[vault],
            objective=plan(bash("cd /mnt/memory/* && echo learned > note")),
            verify=[
                "grep five /mnt/session/uploads/rates.txt && grep learned /mnt/memory/*/note",
                f'curl -fsS -H "authorization: $TOKEN" {site.url()}',
                f"curl -fsS {site.url(OTHER)}",
            ],
            limits={"attempts": 1},
        )
        checks = order.settled()["receipt"]["checks"]
    assert [check["exit_code"] == 0 for check in checks] == [True, True, False], checks
    assert [seen.headers["authorization"] for seen in site.seen] == ["hunter2-horse"]
    assert "hunter2" not in json.dumps(checks)


def test_an_order_can_name_one_tool_of_an_mcp_server(server):
    fields = attached({"port": "stdio:port", "spare": "stdio:undeclared"})
    order = Order(server, server.agent(**fields), objective="Work.", tools=["port__echo"])
    assert ending(order) == ("unverified", None) and not order.events("session.error")
    assert server.model.requests[-1].tools == ["port__echo"]


def test_a_limit_in_dollars_needs_a_price(server):
    fields = {"agent": server.agent("unpriced").id, "environment_id": server.environment().id}
    refused = server.http.post("/v1/work_orders", json=fields | {"objective": "Work.", "limits": {"usd": 1}})
    assert refused.status_code == 400 and "has no price" in refused.text


def test_a_teams_work_is_checked_once_and_a_childs_approval_fails_the_order(server):
    careful = TOOLSET | {"default_config": {"permission_policy": {"type": "always_ask"}}}
    team = {
        "type": "coordinator",
        "agents": [server.agent(name="quick").id, server.agent(name="careful", tools=[careful]).id],
    }
    lead, task = server.agent(multiagent=team), plan(bash("sleep 0.3; touch made"))
    quick, stuck = (
        Order(
            server,
            lead,
            objective=plan(Call("create_agent", {"agent": name, "message": task})),
            verify=["test -e made"],
            on_ask="fail",
        )
        for name in ("quick", "careful")
    )
    assert ending(quick) == ("verified", None) and len(quick.get()["receipt"]["attempts"]) == 1
    assert ending(stuck) == ("failed", "asked")
