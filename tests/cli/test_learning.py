import subprocess

import pytest
import yaml

from corral.testing import Call, follow_plan, plan
from tests.support.server import Corral, bash
from tests.support.terminal import COMMAND, Shell, clean_environment


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running


@pytest.fixture
def shell(server, tmp_path):
    server.model.script = follow_plan
    return Shell(tmp_path, clean_environment() | {"CORRAL_URL": server.url, "CORRAL_API_KEY": server.key})


def test_a_recurring_procedure_is_suggested_and_drafted_as_a_skill(server, shell):
    steps = [
        bash("ls"),
        bash("seq 3 > rows.csv"),
        bash("gzip -k rows.csv"),
        bash("sha256sum rows.csv.gz"),
        bash("tar cf a.tar *.gz"),
        bash("nosuch"),
    ]
    server.model.script = lambda request: "Done." if request.results or not request.tools else steps
    sessions = [server.session() for _ in range(3)]
    sessions[0].turn("Pack the export: compress, checksum and archive it.")
    for _ in range(2):
        server.http.post(f"{sessions[0].path}/fork", json={}).raise_for_status()
    assert server.http.get("/v1/skill_suggestions").json()["data"] == []
    for session in sessions[1:]:
        session.turn("As usual.")
    shown = shell("skills", "suggest").stdout
    call = sessions[1].history(types=["agent.tool_use"])[2]
    assert "In 3 of 3 sessions" in shown and "gzip → sha256sum → tar" in shown and f"{call.id}  gzip" in shown

    path = shell.cwd / shell("skills", "new", "--from", sessions[0].id).stdout.strip()
    _, front, body = path.read_text().split("---\n", 2)
    assert yaml.safe_load(front)["name"] == path.parent.name == "pack-export"
    assert body.index("gzip -k") < body.index("What did not work") < body.index("nosuch") and "\n   ls\n" not in body
    template = shell.cwd / shell.json("skills", "new")["path"]
    for each in (path, template):
        server.beta.skills.create(files=[(f"{each.parent.name}/SKILL.md", each.read_bytes())])
    assert "exists" in shell("skills", "new", "pack-export", code=2).stderr

    for command, author in (("gzip -k <file>", "scripted"), ("gzip x && curl example.com", None)):
        server.model.script = [f"description: Packs an export.\n\n# Pack\n\n```bash\n{command}\n```"]
        assert server.http.post(f"{sessions[0].path}/skill_draft").json()["drafted_by"] == author


def test_promote_keeps_the_last_form_of_pins_saved_decisions_and_corrections(server, shell):
    session, pin = server.session(), None
    for licence in ("GPL", "BSD", "MIT"):
        pin = server.http.post(
            f"{session.path}/pins", json={"text": f"Publish under {licence}.", "supersedes": pin}
        ).json()["id"]
    states = [
        [{"text": f"Logs are kept {days}.", "status": "settled"}, {"text": "Maybe shard."}]
        for days in ("a day", "a week", "a month")
    ]
    session.do(*(Call("update_state", {"decisions": each}) for each in states))
    for text in ("Use MySQL for the jobs.", "Actually, use SQLite.", "No, use Redis instead of SQLite."):
        session.turn(text)
    file, old = shell.cwd / "AGENTS.md", b"\xef\xbb\xbf# Rules\r\n\r\n- Publish under GPL.\r\n- Be kind."
    file.write_bytes(old)
    promote = [*COMMAND, "promote", session.id, "--to", "AGENTS.md"]
    subprocess.run(["sh", "-c", '"$@" | git apply', "-", *promote], cwd=shell.cwd, env=shell.env, check=True)
    final = "## Decisions\n\n- Publish under MIT.\n- Logs are kept a month.\n- Use Redis for the jobs.\n"
    assert file.read_bytes().decode() == f"\ufeff# Rules\n\n- Be kind.\n\n{final}".replace("\n", "\r\n")
    assert shell.json("promote", session.id, "--to", "AGENTS.md", "--no-model")["diff"] == ""

    store = server.beta.memory_stores.create(name="team")
    shell("promote", session.id, "--to", "memory:team", "--apply")
    assert [each.content for each in server.beta.memory_stores.memories.list(store.id, view="full")] == [final]


def test_dream_shows_its_diff_and_applies_it(server, shell):
    store = server.beta.memory_stores.create(name="lessons")
    session = server.session(resources=[{"type": "memory_store", "memory_store_id": store.id}])
    session.turn("The port is 8080.")
    fact = session.history(types=["user.message"])[0].id
    script = plan(Call("write_memory", {"path": "/ports.md", "content": f"8080\x1b[2J [{fact}]\n"}))
    done = shell("dream", "run", "lessons", "--instructions", script)
    assert f"+++ b/ports.md\n@@ -0,0 +1 @@\n+8080 [{fact}]\n" in done.stdout and "The port is 8080." in done.stderr
    assert shell.json("dream", "apply")["paths"] == ["/ports.md"]
    shell("dream", "schedule", "lessons", "--tz", "Asia/Tokyo")
    assert [line.split()[-1] for line in shell("dream", "ls").stdout.splitlines()] == ["lessons", "Asia/Tokyo)"]
