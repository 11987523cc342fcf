"""The console in Chromium."""

import base64
import io
import json
import threading
import zipfile

from PIL import Image
from playwright.sync_api import expect

from corral.testing import Call, Pause, follow_plan, plan
from tests.support.server import KEY, TOOLSET, Session, bash, custom_tool, only, said

CAREFUL = TOOLSET | {"configs": [{"name": "bash", "permission_policy": {"type": "always_ask"}}]}


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Control+Enter")


def test_start_watch_approve_inspect_and_rewind(corral, page):
    agent, _ = corral.agent(name="careful", tools=[CAREFUL]), corral.environment()
    page.goto(f"/console/agents/{agent.id}")
    page.get_by_role("link", name="Start a session").click()
    page.get_by_label("Task").fill(plan(["I will write it.", bash("echo one > note")], "It is written."))
    page.get_by_label("Title").fill("Keep a note")
    press(page, "Start the session")
    expect(page.locator("#summary")).to_contain_text("Needs input")
    session = Session(corral, page.url.rpartition("/")[2])

    press(page, "Approve")
    expect(page.locator("#step-3")).to_contain_text("It is written.")
    say(page, plan(bash("rm note"), bash("echo two > note"), "It is changed."))
    page.get_by_label("Reason for denying").fill("Keep the file.")
    page.keyboard.press("Enter")
    expect(page.locator("#step-5 .call")).to_contain_text("Denied")
    press(page.locator("#step-6"), "Approve")
    expect(page.locator("#step-7")).to_contain_text("It is changed.")
    expect(page.locator("#summary")).to_contain_text("Done")
    expect(page.get_by_label("Message")).to_be_empty()
    assert "Keep the file." in said(only(session.history(), "agent.tool_result")[1])

    page.get_by_role("link", name="Context", exact=True).first.click()
    page.locator('.chart [data-step="5"]').click()
    expect(page.get_by_role("heading", name="What the model saw at step 5")).to_be_visible()
    expect(page.locator(".part", has_text="It is written.").last).to_be_visible()
    expect(page.locator(".part", has_text="Keep the file.")).to_have_count(0)
    page.keyboard.press("[")
    expect(page.get_by_role("heading", name="What the model saw at step 4")).to_be_visible()

    press(page.locator(".toolbar"), "Rewind")
    press(page.get_by_role("dialog"), "Rewind")
    expect(page.locator(".toast")).to_contain_text("Not undone: $")
    expect(page.locator(".step.undone")).to_have_count(4)
    assert "echo two" in page.get_by_label("Message").input_value()
    assert corral.http.get(f"{session.path}/tree/content", params={"path": "/workspace/note"}).text == "one\n"


def test_a_reply_shows_as_it_is_written_and_the_page_outlives_the_server(corral, page):
    session = corral.session(corral.agent(tools=[custom_tool("lookup")]))
    page.goto(f"/console/sessions/{session.id}")
    expect(page.get_by_text("Nothing has happened yet")).to_be_visible()
    say(page, plan(["The first words", Pause()]))
    expect(page.locator("#preview")).to_have_text("The first words")
    press(page, "Interrupt")
    expect(page.locator("#steps")).to_contain_text("Interrupted.")
    expect(page.locator("#preview")).to_be_hidden()

    corral.crash()
    expect(page.locator("#offline")).to_be_visible()
    say(page, "Do not lose this.")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    expect(page.get_by_label("Message")).to_have_value("Do not lose this.")
    corral.start()
    session.turn(plan(Call("lookup", {"city": "Oslo"}), "It is cold."))
    page.get_by_role("textbox", name="Result").fill("-4")
    press(page, "Send the result")
    expect(page.locator(".reply")).to_have_text("It is cold.")
    expect(page.locator("#offline")).to_be_hidden()


def test_a_childs_call_comes_first_and_is_approved_from_the_leads_page(corral, page):
    child = corral.agent(name="tester", tools=[CAREFUL])
    lead = corral.agent(multiagent={"type": "coordinator", "agents": [child.id]})
    session, go_on = corral.session(lead, title="Has a child"), threading.Event()
    corral.session(title="Is newer")

    def lead_is_slow(request):
        if "create_agent" in request.tools and request.results:
            go_on.wait(60)
        return follow_plan(request)

    corral.model.script = lead_is_slow
    session.send(plan(Call("create_agent", {"agent": "tester", "message": plan(bash("echo tested"), "All pass.")})))
    page.goto(f"/console/sessions/{session.id}")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    page.goto("/console/sessions")
    go_on.set()
    page.keyboard.press("j")
    expect(page.locator(":focus")).to_have_text("Has a child")
    page.keyboard.press("Enter")
    press(page, "Approve")
    expect(page.locator(".call.ok", has_text="bash")).to_contain_text("tested")
    expect(page.locator(".relayed").last).to_contain_text("All pass.")
    page.locator("aside").get_by_role("link", name="tester").click()
    expect(page.locator("#step-2 .reply")).to_have_text("All pass.")
    page.keyboard.press("c")
    expect(page.locator(".chart .bar")).to_have_count(2)


def test_what_a_model_or_a_tool_writes_stays_inert(corral, page):
    beacon = f"{corral.url}/beacon"
    markup = f'<script>window.ran = 1</script><img src="{beacon}" onerror="window.ran = 1">'
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran = 1"><image href="{beacon}"/></svg>'
    reply = f"{markup}\n\n![a cat]({beacon}) [here](javascript:window.ran=1) [out](/console)\n\n| a |\n|--:|\n| 1 |"
    picture = io.BytesIO()
    Image.new("RGB", (7, 7)).save(picture, "PNG")
    files = {"page.html": markup, "drawing.svg": drawing, "notes.md": reply}
    writes = [
        Call("write", {"file_path": f"/mnt/session/outputs/{name}", "content": text}) for name, text in files.items()
    ]
    draw = bash(f"echo {base64.b64encode(picture.getvalue()).decode()} | base64 -d > a.png; echo '{markup}'")
    session = corral.session(corral.agent(name=markup[:60]), title=markup)
    session.do([*writes, draw, Call("read", {"file_path": "a.png"})], reply)
    outputs = {
        file["filename"]: file["id"] for file in corral.http.get(f"/v1/files?scope_id={session.id}").json()["data"]
    }
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    base = f"/console/sessions/{session.id}"
    views = ["/context", "/files", "?search=script", *(f"/outputs/{each}" for each in outputs.values()), ""]
    for address in ("/console/sessions", *(base + view for view in views)):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("<script>")
        assert page.evaluate("window.ran") is None
    expect(page.locator(".result img")).to_have_js_property("naturalWidth", 7)
    assert page.locator(".reply a[href]").all_inner_texts() == ["Image: a cat"]
    assert beacon not in asked
    for name in ("page.html", "drawing.svg"):
        headers = page.request.get(f"/console/files/{outputs[name]}/content").headers
        assert headers["content-disposition"].startswith("attachment") and "html" not in headers["content-type"]
        assert headers["content-security-policy"].startswith("sandbox")


def test_an_agent_is_edited_without_losing_what_the_form_does_not_show(corral, page):
    fetch = {"name": "web_fetch", "allowed_domains": ["example.com"]}
    tools = [custom_tool("lookup"), TOOLSET | {"configs": [fetch]}]
    agent = corral.agent(tools=tools, system="\nBe brief.\r\nBe kind.", metadata={"team": "billing", "old": "1"})
    page.goto(f"/console/agents/{agent.id}/edit")
    press(page, "Save")
    expect(page.locator(".toast")).to_contain_text("Nothing was changed.")

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("radiogroup", name="web_fetch").get_by_label("Ask").check()
    page.get_by_text("More settings").click()
    page.get_by_label("Metadata").fill("team=tax")
    page.get_by_label("MCP servers").fill("[{")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("MCP servers: Malformed JSON")
    page.get_by_label("MCP servers").fill("")
    press(page, "Save")
    expect(page.locator(".diff .added", has_text="always_ask")).to_be_visible()
    saved = corral.http.get(f"/v1/agents/{agent.id}").json()
    assert (saved["version"], saved["system"], saved["metadata"]) == (2, agent.system, {"team": "tax"})
    assert "example.com" in json.dumps(saved["tools"]) and len(saved["tools"]) == 2

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("textbox", name="Description").fill("Mine")
    corral.http.post(f"/v1/agents/{agent.id}", json={"description": "Theirs"}).raise_for_status()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("version")


def test_a_secret_goes_in_and_never_comes_back_and_a_skill_keeps_its_files(corral, page):
    vault = corral.beta.vaults.create(display_name="production")
    page.goto(f"/console/vaults/{vault.id}/credentials/new")
    expect(page.get_by_label("Token", exact=True)).to_be_hidden()
    page.get_by_label("Variable", exact=True).fill("GITHUB_TOKEN")
    page.get_by_label("Secret", exact=True).fill("hunter2-hunter2")
    page.get_by_role("textbox", name="Hosts").fill("api.github.com")
    press(page, "Create the credential")
    page.get_by_role("link", name="Edit").last.click()
    page.get_by_role("textbox", name="Hosts").fill("api.github.com\nuploads.github.com")
    assert "hunter2" not in page.content()
    press(page, "Save")
    expect(page.locator("tr", has_text="GITHUB_TOKEN")).to_contain_text("uploads.github.com")

    packed, text = io.BytesIO(), "---\nname: notes\ndescription: Writes notes.\n---\nBe brief.\n"
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("notes/SKILL.md", text)
        archive.writestr("notes/run.sh", "echo hi")
    page.goto("/console/skills/new")
    page.get_by_label("as a .zip").set_input_files({"name": "Notes.ZIP", "mimeType": "", "buffer": packed.getvalue()})
    press(page, "Create the skill")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("SKILL.md").fill(text + "Be kind.\n")
    press(page, "Save")
    expect(page.locator(".source")).to_contain_text("Be kind.")
    expect(page.locator(".facts")).to_contain_text("notes/run.sh")


def test_on_a_phone_one_signs_in_pages_back_and_nothing_is_wider_than_the_screen(corral, page):
    session = corral.session(corral.agent(tools=[]), title="long " * 40)
    session.turn(*["wide" * 100] * 45)
    page.context.clear_cookies()
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/console/sessions/{session.id}")
    page.get_by_label("API key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    page.get_by_label("API key").fill(KEY)
    press(page, "Sign in")
    expect(page.locator("#step-46")).to_be_in_viewport()
    expect(page.locator("#step-1")).to_have_count(0)
    press(page, "Earlier steps")
    expect(page.locator(".step.user")).to_have_count(45)

    press(page, "Menu")
    press(page, "Switch theme")
    for path in (f"sessions/{session.id}", f"sessions/{session.id}/context", "sessions", "agents", "agents/new"):
        page.goto(f"/console/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    press(page, "Menu")
    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_visible()
