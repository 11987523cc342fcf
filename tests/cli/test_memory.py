from corral.testing import plan
from tests.support.server import bash


def test_what_one_run_writes_to_memory_the_next_reads_and_the_user_can_inspect(cli):
    file = "/mnt/memory/team-lessons/tax/vat.md"
    first = cli("run", "--memory", "Team lessons", plan(bash(f"mkdir {file[:-7]}; printf 'one\\e[2J\\n' > {file}")))
    second = cli("run", "--memory", "Team lessons", plan(bash(f"echo two >> {file}")))
    assert ("Made the memory store" in first.stderr, "Made the memory store" in second.stderr) == (True, False)
    assert "/tax/vat.md" in cli("memory", "ls", "Team lessons").stdout
    assert cli("memory", "show", "Team lessons", "tax/vat.md").stdout == "one\ntwo\n"
    _, created = cli.json("memory", "history", "Team lessons", "/tax/vat.md")
    assert cli("memory", "cat", created["memory_store_id"], created["id"]).stdout == "one\n"
    assert "no memory store named 'Other'" in cli("memory", "ls", "Other", code=2).stderr


def test_a_narrow_terminal_gets_whole_paths(cli):
    store = cli.api("POST", "/v1/memory_stores", name="Deep")
    path = "/folder" * 15 + "/end.md"
    cli.api("POST", f"/v1/memory_stores/{store['id']}/memories", path=path, content="one")
    for command in ("ls", "history"):
        with cli.on_terminal("memory", command, "Deep") as terminal:
            assert terminal.exit_code() == 0 and path in "".join(terminal.text.split())
