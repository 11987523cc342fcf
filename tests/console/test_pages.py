"""Pages and forms, without scripts."""

import re
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from corral.console import prose
from corral.testing import Call, Fail, Pause, plan
from tests.support.server import TOOLSET, Session, bash, message, only, wait_for


def test_a_problem_is_found_taken_out_of_view_and_forked_around(corral, visitor):
    session = corral.session(title="Totals")
    session.do(bash("echo one > note"), bash("echo misleading$((1+1)); echo two > note; false"), "Finished.")
    page = f"/sessions/{session.id}"
    problems = visitor.read(page, problems="true")
    assert "misleading2" in problems and "Finished." not in problems
    assert "misleading2" in visitor.read(page, search="misleading2")
    assert "one" in visitor.read(f"{page}/files", step=2, path="/workspace/note")
    assert "+1 −1" in visitor.read(f"{page}/files", step=3, only=1)  # noqa: RUF001
    assert "has no step 9. Its last is 4." in visitor.get(f"{page}/context", step=9).text

    result = only(session.history(), "agent.tool_result")[1]
    visitor.submit(f"{page}/exclusions", event=result.id)
    visitor.submit(f"{page}/pins", text="VAT is 7%.")
    now = visitor.read(f"{page}/context")
    assert "misleading2" not in now and "VAT is 7%." in now and "Left out" in now
    assert "misleading2" in visitor.read(f"{page}/context", step=4)

    step_3 = only(session.history(), "span.model_request_start")[1]
    fork = visitor.submit(f"{page}/fork", event=step_3.id, model="scripted-chat")
    visitor.submit(f"{fork}/handoff", goal="Write the invoice")
    assert "Totals Fork of Totals Write the invoice" in visitor.read(f"{page}/details")
    assert "scripted-chat" in visitor.read(fork) and "misleading2" not in visitor.read(fork)
    visitor.submit(f"{page}/archive")
    assert "Totals" in visitor.read("/sessions", state="archived")


def test_a_rewind_stops_an_agent_that_is_at_work(corral, visitor):
    session = corral.session(corral.agent(tools=[]))
    [sent] = session.send(plan(Pause()))
    wait_for(lambda: only(session.history(), "span.model_request_start"))
    page = visitor.submit(f"/sessions/{session.id}/rewind", event=sent.id, files="on")
    assert page.endswith(f"?draft={sent.id}") and "Undone" in visitor.read(f"/sessions/{session.id}")
    assert visitor.get(f"/sessions/{session.id}", draft="stream").status_code == 404
    assert visitor.post(f"/sessions/{session.id}/rewind", event="stream").status_code == 404
    assert 'route="/console/sessions/{session_id}/rewind",status="404"' in corral.http.get("/metrics").text


def test_an_approver_sees_all_of_a_call_with_nothing_hidden(corral, visitor):
    careful = TOOLSET | {"default_config": {"permission_policy": {"type": "always_ask"}}}
    session = corral.session(corral.agent(tools=[careful]))
    long = "#" * 30_000
    session.turn(
        plan(
            [
                bash(f"echo \u202eab\r é\U000e0041\u00ad\u2028\u3164 {long} end-1"),
                Call("write", {"file_path": "a", "content": f"{long[:3000]} end-2"}),
            ]
        )
    )
    shown = visitor.read(f"/sessions/{session.id}").rpartition(" Agent ")[2]
    assert r"echo \u202eab\r é\U000e0041\xad\u2028\u3164" in shown and "end-1" in shown and "end-2" in shown


def test_a_budget_is_set_reached_and_raised_and_a_failure_is_listed(corral, visitor):
    agent, environment = corral.agent(tools=[], system="Pay. " * 4000), corral.environment()
    start = {"agent": agent.id, "environment": environment.id}
    assert "12.50" in visitor.post("/sessions", **start, budget="1,5").text
    page = visitor.submit("/sessions", **start, budget="$0.01", message=plan(Call("nothing", {}), "Paid."))
    session = Session(corral, page.rpartition("/")[2])
    session.settle()
    assert "Out of budget" in visitor.read("/sessions", state="waiting")
    visitor.submit(f"{page}/budget", budget="5")
    wait_for(lambda: only(session.history(), "agent.message"))

    failed = corral.session(title="Doomed")
    failed.turn(plan(Fail(400, "No such region.")))
    assert "Doomed" in visitor.read("/sessions", state="failed")
    assert "No such region." in visitor.read(f"/sessions/{failed.id}", problems="true")


def test_a_memory_is_edited_deleted_and_restored(corral, visitor):
    store = visitor.submit("/memory_stores", name="lessons")
    memory = visitor.submit(f"{store}/memories", path="/vat.md", content="Round down.\r\n")
    visitor.submit(memory, path="/vat.md", content="Round half-up.\r\n")
    stale = '{"precondition": {"type": "content_sha256", "content_sha256": "%s"}}' % ("0" * 64)
    assert visitor.post(memory, path="/vat.md", content="Mine.", precondition=stale).status_code == 409
    assert "Round down." in visitor.read(memory).partition("History")[2]
    visitor.submit(f"{memory}/delete")
    deletion = corral.http.get(f"/v1{store}/memory_versions").json()["data"][0]
    restored = visitor.submit(f"{store}/memory_versions/{deletion['id']}/restore")
    assert corral.http.get(f"/v1{restored}").json()["content"] == "Round half-up.\n"


def test_the_other_resources_are_made_and_changed_through_their_forms(corral, visitor):
    tools = {"tools.bash": "always_allow"}
    agent = visitor.submit("/agents", name="coder", **{"model.id": "scripted"}, **tools).rpartition("/")[2]
    network = {
        "config.type": "cloud",
        "config.networking.type": "limited",
        "config.networking.allowed_hosts": " a.example \r\n\r\n",
    }
    environment = visitor.submit("/environments", name="box", **network)
    assert "a.example" in visitor.read(environment)
    visitor.submit(environment, name="box", **network | {"config.networking.allowed_hosts": ""})
    assert "Network None" in visitor.read(environment)
    visitor.submit(environment, name="box", **network | {"config.networking.type": "unrestricted"})
    assert "The public internet" in visitor.read(environment)
    environment_id = environment.rpartition("/")[2]

    url = f"{corral.url}/healthz"
    webhook = visitor.submit("/webhook_endpoints", url=url, events="deployment.paused")
    assert "whsec_" in visitor.read(webhook) and "whsec_" not in visitor.read(webhook)

    fields = {"name": "nightly", "agent.id": agent, "environment_id": environment_id, "initial_events": "Triage."}
    schedule = visitor.submit(
        "/deployments", **fields, **{"schedule.expression": "0 3 1 1 *", "budget.max_list_cost": "2.5"}
    )
    assert "0 3 1 1 * UTC" in visitor.read(schedule) and "$2.50" in visitor.read(schedule)
    visitor.submit(schedule, **fields | {"initial_events": "Sort."})
    for action in ("run", "pause"):
        visitor.submit(f"{schedule}/{action}")
    saved = corral.http.get(f"/v1{schedule}").json()
    assert (saved["schedule"], saved["status"], saved["initial_events"]) == (None, "paused", [message("Sort.")])
    assert (
        "By hand" in visitor.read(schedule) and "deployment.paused" in visitor.read(webhook).partition("Deliveries")[2]
    )
    visitor.submit(f"{webhook}/delete")

    objective = plan(bash("echo 200 > vat"), "Written.")
    order = visitor.submit(
        "/work_orders",
        objective=objective,
        agent=agent,
        environment_id=environment_id,
        verify="cat vat",
        **{"limits.usd": "1"},
    )
    wait_for(lambda: corral.http.get(f"/v1{order}").json()["receipt"])
    assert "Verified" in visitor.read(order) and "vat Added +1" in visitor.read(order)

    store = {
        "memory_store_id": corral.beta.memory_stores.create(name="notes").id,
        "scope": "workspace",
        "model": "scripted",
    }
    dream = visitor.submit("/dreams", **store)
    wait_for(lambda: "Completed" in visitor.read(dream))
    assert visitor.get(f"/agents/agent_{dream.rpartition('/')[2]}").headers["location"] == f"/console{dream}"
    visitor.submit("/dream_schedules", **store, **{"schedule.expression": "0 4 1 1 *"})
    assert "notes" in visitor.read("/dream_schedules")
    for listed in ("agents", "environments", "memory_stores", "skills", "deployments", "work_orders", "dreams"):
        assert " yet " not in visitor.read(f"/{listed}")


def test_an_oauth_credential_is_made_and_its_scope_cleared(corral, visitor):
    vault = visitor.submit("/vaults", display_name="production")
    refresh = {"token_endpoint": "https://a.example/token", "client_id": "c", "refresh_token": "hush", "scope": "read"}
    for method in ("none", "client_secret_post"):
        client = {"token_endpoint_auth.type": method, "token_endpoint_auth.client_secret": "hush"}
        auth = {"type": "mcp_oauth", "mcp_server_url": f"https://a.example/{method}", "access_token": "hush"}
        auth |= {f"refresh.{name}": value for name, value in (refresh | client).items()}
        visitor.submit(f"{vault}/credentials", **{f"auth.{name}": value for name, value in auth.items()})
        made = corral.http.get(f"/v1{vault}/credentials").json()["data"][0]
        assert made["auth"]["refresh"]["scope"] == "read"
        credential = f"{vault}/credentials/{made['id']}"
        assert "hush" not in visitor.get(f"{credential}/edit").text
        visitor.submit(credential, **{"auth.refresh.scope": ""})
        assert corral.http.get(f"/v1{credential}").json()["auth"]["refresh"]["scope"] is None


def test_a_worker_key_shows_once_and_a_rubric_makes_an_outcome(corral, visitor):
    own = visitor.submit("/environments", name="own", **{"config.type": "self_hosted"})
    page = visitor.submit(f"{own}/keys")
    [key] = set(re.findall(r'data-copy="(.+?)"', visitor.get(page).text)) - {own.rpartition("/")[2]}
    assert corral.http.get(f"/v1{own}/work/poll", headers={"x-api-key": key}).is_success
    assert key not in visitor.get(page).text

    start = {"agent": corral.agent(tools=[]).id, "environment": corral.environment().id}
    page = visitor.submit("/sessions", **start, message=plan(Pause()), rubric="It rhymes.")
    wait_for(lambda: "It rhymes." in visitor.read(page))
    visitor.submit(f"{page}/interrupt")


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


PIECES = [
    "![a](",
    "[a](",
    "[a]: ",
    "[a]",
    ")",
    "<",
    ">",
    '"',
    "<img src=x>",
    "https://a.example",
    "javascript:a",
    "//a.example",
]
PIECES += ["data:image/png;base64,AA", " ", "\n", "```", "`", "|a|\n|:-:|\n", "&#60;", "\\", " onload=a"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_markdown_never_loads_or_runs_anything(text):
    for tag, attributes in Tags(prose.markdown(text)).found:
        assert tag in {"p", "a", "span", "br", "code", "pre", "blockquote", "table", "thead", "tbody", "tr", "th", "td"}
        assert attributes.keys() <= {"href", "rel", "target", "title", "class"}
        assert attributes.get("href", "https://").startswith("https://")


def test_a_rewind_says_that_writes_to_memory_stay(corral, visitor):
    store = corral.beta.memory_stores.create(name="kept")
    session = corral.session(resources=[{"type": "memory_store", "memory_store_id": store.id}])
    session.do(bash("echo learned > /mnt/memory/kept/lesson.md"))
    first = only(session.history(), "user.message")[0]
    visitor.submit(f"/sessions/{session.id}/rewind", event=first.id)
    assert re.search(r"writes to memory \(\S*lesson\.md\)", visitor.read(f"/sessions/{session.id}"))
