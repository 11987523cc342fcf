import pytest

from corral.domain.calls import Recovery
from corral.hands.catalogue import KINDS
from corral.sandbox.errors import CannotStart

TOOLSET = {"type": "agent_toolset_20260401"}


async def test_the_offer_follows_the_toolset_and_starts_nothing(rig):
    configs = [{"name": "grep", "enabled": False}, {"name": "bash", "permission_policy": {"type": "always_ask"}}]
    offer = await rig.offer(TOOLSET | {"configs": configs})
    assert [(tool.spec.name, tool.permission.type, tool.conduct.recovery) for tool in offer.tools] == [
        ("bash", "always_ask", Recovery.JOURNALLED),
        ("read", "always_allow", Recovery.REPEATABLE),
        ("write", "always_allow", Recovery.JOURNALLED),
        ("edit", "always_allow", Recovery.JOURNALLED),
        ("glob", "always_allow", Recovery.REPEATABLE),
    ]
    assert offer.tools[0].bound(rig.scope) is None and not rig.folder.exists()


async def test_without_sandbox_tools_there_is_no_prompt(rig):
    for offer in (await rig.offer(), await rig.offer(TOOLSET | {"default_config": {"enabled": False}})):
        assert not offer.tools and not offer.prompt


async def test_the_offer_is_stable_and_shorter_for_a_small_model(rig):
    def words(offer):
        return repr((offer.prompt, [tool.spec for tool in offer.tools]))

    before = words(await rig.offer(TOOLSET))
    await rig.sh("cd /tmp")
    await rig.crash()
    assert words(await rig.offer(TOOLSET)) == before
    assert len(words(await rig.offer(TOOLSET, short_prompt=True))) < len(before) / 2


def test_schemas_name_the_fields_that_are_accepted():
    for kind in KINDS:
        assert list(kind.properties) == list(kind.input.model_fields)


async def test_the_tools_share_a_tree_and_the_shells_directory(rig):
    await rig.sh("mkdir src; cd src")
    await rig.do("write", file_path="a.txt", content="alpha\n")
    await rig.do("edit", file_path="a.txt", old_string="alpha", new_string="beta", replace_all=None)
    assert (await rig.do("grep", pattern="beta")).content[0].text == "/workspace/src/a.txt:1:beta"
    assert (await rig.do("glob", pattern="*.txt")).content[0].text == "/workspace/src/a.txt"
    assert (await rig.do("read", file_path="a.txt", view_range=["1", -1])).content[0].text == "beta\n"


async def test_images_and_pdfs_become_blocks(rig):
    await rig.sh("printf GIF89a > a.gif; printf %s %PDF- > b.pdf")
    (image,) = (await rig.do("read", file_path="a.gif")).content
    (document,) = (await rig.do("read", file_path="b.pdf")).content
    assert (image.type, image.source.data, document.type, document.title) == ("image", "R0lGODlh", "document", "b.pdf")


async def test_bad_input_names_the_field(rig):
    for name, arguments, field in [
        ("bash", {}, "command"),
        ("bash", {"command": ["ls"]}, "command"),
        ("bash", {"command": "a\0b"}, "command"),
        ("bash", {"command": "ls", "timeout_ms": 10**18}, "timeout_ms"),
        ("bash", {"command": "ls", "timeout": 5}, "timeout"),
        ("read", {"path": "a"}, "file_path"),
        ("read", {"file_path": "a", "view_range": [5, 2]}, "view_range"),
        ("write", {"file_path": "a"}, "content"),
        ("edit", {"file_path": "a", "old_string": "", "new_string": "b"}, "old_string"),
        ("edit", {"file_path": "a", "old_string": "b", "new_string": "b"}, "new_string"),
        ("grep", {"pattern": ""}, "pattern"),
    ]:
        outcome = await rig.do(name, **arguments)
        assert outcome.is_error and outcome.content[0].text.startswith(f"Invalid input: {field}:")


async def test_a_timeout_always_applies(rig):
    rig.serve(limits={"command_seconds": 0.2})
    assert "Timed out after 0.2 s" in await rig.sh("sleep 60")
    assert not (await rig.do("bash", command="sleep 0.3", timeout_ms=30_000)).is_error


async def test_a_host_that_cannot_run_a_sandbox_gives_calls_the_remedy(rig, monkeypatch, tmp_path):
    rig.serve(containers={"engine": f"unix://{tmp_path}/absent.sock"})
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        outcome = await rig.do("read", file_path="a")
        assert outcome.is_error and "apt install bubblewrap" in outcome.content[0].text
        with pytest.raises(CannotStart, match="apt install bubblewrap"):
            await rig.bind()
    assert not await rig.placements()
    assert await rig.sh("echo installed since") == "installed since\n"


async def test_unsafe_host_tells_the_model_where_it_is(rig):
    rig.serve(sandbox="unsafe-host")
    prompt = (await rig.offer(TOOLSET)).prompt
    assert "directly on the user's machine" in prompt and (await rig.sh("pwd")).strip() in prompt
