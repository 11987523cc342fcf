"""Starting, stopping and bad days."""

import re
import subprocess
from contextlib import suppress

import anthropic
import pytest

from corral import server, settings
from corral.domain.errors import Misconfigured
from corral.testing import plan
from tests.support.server import Corral, bash, only, said, wait_for


def test_the_first_start_shows_a_key_once_and_stores_only_its_digest(tmp_path):
    corral = Corral(tmp_path, CORRAL_API_KEY="")
    with corral:
        (key,) = re.findall(r"CORRAL_API_KEY=(\S+)", corral.log())
        corral.connect(key)
        corral.stop()
        corral.start()
        assert corral.agent().id and corral.log().count(key) == 1
    assert not any(key.encode() in path.read_bytes() for path in corral.data.iterdir() if path.is_file())
    assert corral.data.stat().st_mode & 0o777 == 0o700


def test_a_second_server_is_kept_off_the_folder_and_the_port(corral, tmp_path):
    with pytest.raises(Misconfigured, match="Another Corral server"):
        server.serve(settings.Settings(), data=corral.data, host="127.0.0.1", port=0)
    with pytest.raises(Misconfigured, match=f"127.0.0.1:{corral.port}: Address already in use"):
        server.serve(settings.Settings(), data=tmp_path, host="127.0.0.1", port=corral.port)


def test_a_clean_restart_lets_a_running_command_finish(corral_on_each_database):
    corral = corral_on_each_database
    session = corral.session()
    session.send(plan(bash("echo ran >> runs; until [ -e go ]; do sleep 0.05; done; cat runs")))
    (runs,) = wait_for(lambda: corral.written("runs"))
    corral.stop()
    corral.start()
    runs.with_name("go").touch()
    assert said(only(session.settle(), "agent.tool_result")[0]).strip() == "ran"


def test_a_full_disk_fails_requests_and_loses_nothing(corral):
    """A limit on file size stands in for the disk: unlike a small file system, it needs no privileges."""

    def limit_files_to(size):
        subprocess.run(["prlimit", "--pid", str(corral.process.pid), f"--fsize={size}:"], check=True)

    session, made = corral.session(), []
    session.send(plan(bash("touch begun; until [ -e go ]; do sleep 0.05; done; echo real")))
    (begun,) = wait_for(lambda: corral.written("begun"))
    limit_files_to((corral.data / "corral.db-wal").stat().st_size + 300_000)
    with pytest.raises(anthropic.InternalServerError, match="Nothing was changed") as refusal:
        while True:
            made.append(corral.agent(system="x" * 20_000).id)
    assert (refusal.value.status_code, refusal.value.response.headers["x-should-retry"]) == (503, "true")
    with suppress(anthropic.InternalServerError):
        while True:
            session.api.update(session.id, title=str(len(session.history())))
    begun.with_name("go").touch()
    wait_for(lambda: "cannot append" in corral.log())
    assert made and session.get().status == "running"

    limit_files_to("unlimited")
    assert said(only(session.settle(), "agent.tool_result")[0]).strip() == "real"
    corral.crash()
    corral.start()
    assert [agent.id for agent in corral.beta.agents.list(limit=100)][:-1] == made[::-1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b'defualt_model = "m"', "defualt_model: unknown field"),
        (b"[retries]\nattempts = 0", "retries.attempts: "),
        (b'[egress]\nallow_private = ["intranet"]', "egress.allow_private.0: "),
        (b'[egress]\ntrusted_ca = ["/no/such.pem"]', "egress.trusted_ca.0: "),
        (b'database = "mysql://user:hunter2@db"', "database: "),
        (b"[models", "not valid TOML"),
        ('default_model = "m"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistyped_config_gets_one_line(tmp_path, text, reason):
    (tmp_path / "corral.toml").write_bytes(text)
    with pytest.raises(Misconfigured, match=r"corral\.toml") as refusal:
        settings.load(tmp_path / "corral.toml")
    assert reason in refusal.value.message and not re.search("\n|hunter2", refusal.value.message)


def test_a_config_saved_on_windows_is_read(tmp_path):
    (tmp_path / "corral.toml").write_text("[retries]\nattempts = 3\n", encoding="utf-8-sig", newline="\r\n")
    assert settings.load(tmp_path / "corral.toml").retries.attempts == 3
