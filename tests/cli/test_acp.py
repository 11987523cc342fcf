"""`corral acp`, driven by the protocol package's own client."""

import asyncio
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from corral.testing import Call, Fail, Pause, plan
from tests.support.server import TOOLSET, bash
from tests.support.terminal import COMMAND

pytestmark = pytest.mark.anyio


class Editor:
    def __init__(self, *choices):
        self.choices, self.asked, self.updates = list(choices), [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        kind = self.choices.pop(0) if self.choices else await asyncio.Future()
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    def only(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    @property
    def words(self):
        return "".join(chunk.content.text for chunk in self.only("agent_message_chunk"))

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.02)


@asynccontextmanager
async def connected(editor, cli, *options):
    """Editors start their agents anywhere, and name the project in each request."""
    async with acp.spawn_agent_process(editor, *COMMAND, "acp", *options, env=cli.env, cwd="/") as (agent, _):
        assert (await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield agent


async def ask(agent, session_id, text, *more):
    return (await agent.prompt(session_id=session_id, prompt=[schema.TextContentBlock(text=text), *more])).stop_reason


async def test_a_turn_with_approvals_then_apply_then_load(cli, careful, model):
    source = cli.write("my calc.py", "rate = 1\n")
    edit = Call("edit", {"file_path": "my calc.py", "old_string": "rate = 1", "new_string": "rate = 2"})
    editor, cwd = Editor("allow_once", "reject_once", "allow_always"), str(cli.cwd)
    async with connected(editor, cli, *careful[1:]) as agent:
        server = schema.McpServerStdio(name="notes", command="/bin/false", args=[], env=[])
        session_id = (await agent.new_session(cwd=cwd, mcp_servers=[server])).session_id
        task = plan(edit, bash("rm *"), bash("echo '```'"), bash("cat my*"), ["All ", Pause(0.1), "set."])
        assert await ask(agent, session_id, task) == "end_turn"
        assert [call.kind for call in editor.asked] == ["edit", "execute", "execute"]
        (diff,) = editor.asked[0].content
        assert (diff.path, diff.old_text, diff.new_text) == (str(source), "rate = 1", "rate = 2")
        ended = [update for update in editor.only("tool_call_update") if update.status != "in_progress"]
        assert [update.status for update in ended] == ["completed", "failed", "completed", "completed"]
        assert ended[2].content[0].content.text == "````\n```\n````" and "rate = 2" in model.requests[-1].results[-1]
        assert "All " in [chunk.content.text for chunk in editor.only("agent_message_chunk")]
        assert editor.words.count("All set.") == 1 and not editor.only("user_message_chunk")
        assert "are not used: notes" in editor.words and "changed 1 file in its copy" in editor.words
        assert editor.only("usage_update")[-1].cost.amount > 0
        assert "apply" in [each.name for each in editor.only("available_commands_update")[0].available_commands]

        assert source.read_text() == "rate = 1\n"
        await ask(agent, session_id, "/diff")
        assert "+rate = 2" in editor.words
        await ask(agent, session_id, "/apply")
        assert source.read_text() == "rate = 2\n"

        source.write_text("rate = 3\n")
        await ask(agent, session_id, plan(bash("cat my*")))
        assert "rate = 3" in model.requests[-1].results[-1]
        await ask(agent, session_id, "See", schema.ResourceContentBlock(name="calc", uri=source.as_uri()))
        assert "/workspace/my calc.py" in str(model.requests[-1].texts("user"))
        await agent.new_session(cwd=cwd, mcp_servers=[])  # Never used, so it is not kept.

    cli("run", "-c", plan(bash("echo waited")), code=3)
    async with connected(editor := Editor("allow_once"), cli) as agent:
        assert [each.session_id for each in (await agent.list_sessions(cwd=cwd)).sessions] == [session_id]
        await agent.load_session(cwd=cwd, session_id=session_id, mcp_servers=[])
        assert editor.only("user_message_chunk")[0].content.text == task and editor.words.count("All set.") == 1
        assert await ask(agent, session_id, plan("Back again.")) == "end_turn"
        assert "waited" in model.requests[-1].results[-1] and "Back again." in editor.words


async def test_a_turn_goes_on_once_its_budget_is_raised(cli):
    async with connected(editor := Editor(), cli, "--budget", "0.01") as agent:
        session_id = (await agent.new_session(cwd=str(cli.cwd), mcp_servers=[])).session_id
        assert await ask(agent, session_id, plan(*[bash("true")] * 3, "Got there.")) == "max_turn_requests"
        assert await ask(agent, session_id, "/budget 1") == "end_turn" and "Got there." in editor.words


async def test_only_a_custom_tool_is_said_to_wait_for_a_client(cli, with_client):
    hosted = cli.api("POST", "/v1/environments", name="workers", config={"type": "self_hosted"})["id"]
    agent_id = cli.api("POST", "/v1/agents", name="hosted", model="scripted", tools=[TOOLSET])["id"]
    on_a_worker = cli.api("POST", "/v1/sessions", agent=agent_id, environment_id=hosted)["id"]

    async def until_it_waits(session_id, task, has_begun):
        turn = asyncio.create_task(ask(agent, session_id, task))
        await editor.until(has_begun)
        await editor.until(lambda: cli.api("GET", f"/v1/sessions/{session_id}")["status"] == "idle")
        await agent.cancel(session_id=session_id)
        assert await turn == "cancelled"

    async with connected(editor := Editor("allow_once"), cli, *with_client) as agent:
        await agent.load_session(cwd=str(cli.cwd), session_id=on_a_worker, mcp_servers=[])
        await until_it_waits(on_a_worker, plan(bash("true")), lambda: editor.only("tool_call"))
        assert "API client" not in editor.words

        session_id = (await agent.new_session(cwd=str(cli.cwd), mcp_servers=[])).session_id
        await until_it_waits(session_id, plan(bash("true"), Call("lookup")), lambda: "API client" in editor.words)
        assert "an API client to run lookup." in editor.words


async def test_cancelling_and_what_goes_wrong(cli, careful):
    async with connected(editor := Editor(), cli, *careful[1:]) as agent:
        session_id = (await agent.new_session(cwd=str(cli.cwd), mcp_servers=[])).session_id
        for task, begun in ((plan(["Once", Pause()]), lambda: editor.words), (plan(bash("ls")), lambda: editor.asked)):
            turn = asyncio.create_task(ask(agent, session_id, task))
            await editor.until(begun)
            await agent.cancel(session_id=session_id)
            assert await turn == "cancelled"
        assert editor.only("tool_call_update")[-1].status == "failed"

        audio = schema.AudioContentBlock(data="", mime_type="audio/wav")
        for mistake, cause in [
            (agent.new_session(cwd="here", mcp_servers=[]), "absolute path"),
            (agent.load_session(cwd=str(cli.cwd), session_id="sesn_gone", mcp_servers=[]), "No session"),
            (ask(agent, "sesn_0", "Hello"), "not open"),
            (ask(agent, session_id, " "), "empty"),
            (ask(agent, session_id, "/aply"), "Did you mean /apply"),
            (ask(agent, session_id, "Listen", audio), "Audio"),
            (ask(agent, session_id, plan(Fail(401, "no such key"))), "no such key"),
        ]:
            with pytest.raises(acp.RequestError, match=cause):
                await mistake
