import pytest

from corral.cli import agent_file
from corral.cli.failure import Usage

REVIEWER = "---\nmodel: scripted-chat\ndescription: Reviews\nmetadata: {team: tax}\n---\nBe strict.\n\n---\nBe kind.\n"


def agent_of(cli, *arguments):
    return cli.api("GET", f"/v1/sessions/{cli.json('run', *arguments, 'hi')['session_id']}")["agent"]


def read(tmp_path, content):
    path = tmp_path / "reviewer.md"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return agent_file.read(path, {})


def test_a_changed_file_becomes_a_new_version(cli, model):
    (cli.cwd / ".git").mkdir()
    cli.write(".corral/agents/reviewer.md", REVIEWER)
    first = agent_of(cli.within(cli.cwd / "src"), "--agent", "reviewer")
    assert "Be strict." in model.requests[-1].system and "bash" in model.requests[-1].tools

    same = agent_of(cli, "--agent", "reviewer", "-m", "scripted")
    assert (same["id"], same["version"], same["model"]["id"]) == (first["id"], 1, "scripted")

    cli.write(".corral/agents/reviewer.md", "---\ntools: []\n---\n")
    assert agent_of(cli, "--agent", "reviewer")["version"] == 2
    stored = cli.api("GET", f"/v1/agents/{first['id']}")
    assert (stored["system"], stored["description"], stored["tools"]) == (None, None, [])
    assert stored["model"]["id"] == "scripted" and "team" not in stored["metadata"]


def test_a_file_does_not_replace_the_servers_agent_of_its_name(cli):
    cli("ls")
    theirs = cli.api("POST", "/v1/agents", name="shared", model="scripted", system="Theirs.")
    assert agent_of(cli, "--agent", "shared")["id"] == theirs["id"]
    cli.write(".corral/agents/shared.md", "Mine.")
    assert agent_of(cli, "--agent", "shared")["system"] == "Mine."
    assert agent_of(cli, "--agent", theirs["id"])["system"] == "Theirs."
    assert "Several agents" in cli.within(cli.cwd / "other")("run", "--agent", "shared", "hi", code=2).stderr


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + REVIEWER, REVIEWER.replace("\n", "\r\n"), "\n\n" + REVIEWER, REVIEWER.replace("---\n", "--- \n", 2)],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    agent = read(tmp_path, saved)
    assert (agent["name"], agent["model"]["id"]) == ("reviewer", "scripted-chat")
    assert agent["system"] == "Be strict.\n\n---\nBe kind."


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("---\nmodle: x\n---\n", "unknown key 'modle'. Did you mean 'model'"),
        ("---\nModel: x\n---\n", "Did you mean 'model'"),
        ("---\nmodel: x\n", "no closing"),
        ("# Reviewer\n---\ntools: []\n---\nBe strict.", "line 2: front matter has to open the file"),
        ("```yaml\n---\ntools: []\n---\n```\n", "line 2: front matter has to open the file"),
        ("\n", "is empty"),
        ("\n---\nmodel: x\nmodel: y\n---\n", "line 4: 'model' is given twice"),
        ("---\nname: a\ndescription: a: b\n---\n", "line 3"),
        ("---\n- model\n---\n", "`key: value`"),
        ("---\ntools: [{type: bash}]\n---\n", "tools.0"),
        ("---\ntools: &a [*a]\n---\n", "aliases"),
        ("---\nname: 2026-13-45\n---\n", "not valid YAML"),
        ("---\nsystem: a\n---\nb", "the body is the system prompt"),
        (REVIEWER.encode("utf-16"), "not UTF-8"),
        pytest.param("x" * (2**20 + 1), "larger than 1 MiB", id="huge"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, content, complaint):
    with pytest.raises(Usage) as raised:
        read(tmp_path, content)
    assert "reviewer.md" in raised.value.message and complaint in raised.value.message
