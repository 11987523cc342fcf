import json
import os
import random
import sqlite3
import threading
import time
import zipfile
from contextlib import closing, contextmanager

import pytest

from corral.blobs import Blobs
from corral.testing import plan
from corral.upkeep import backup
from corral.vault import sealing
from tests.support import vaults
from tests.support.households import SECRET, Household
from tests.support.server import Corral, Session, bash, only, said, wait_for
from tests.support.sites import Site, egress_config


@contextmanager
def under_load(corral):
    """Uploads come and go, and every commit names a new blob."""
    done, rounds = threading.Event(), []

    def churn():
        while not done.is_set():
            rounds.append(corral.beta.files.upload(file=("noise", os.urandom(2000))).id)
            if len(rounds) % 2:
                corral.beta.files.delete(rounds[-1])

    (thread := threading.Thread(target=churn)).start()
    try:
        before = wait_for(lambda: len(rounds))
        yield
        wait_for(lambda: len(rounds) > before)
    finally:
        done.set()
        thread.join()


def test_a_backup_under_load_continues_elsewhere_and_leaves_the_original_alone(
    command, tmp_path, database_url, postgres
):
    """From SQLite into SQLite, and from PostgreSQL into PostgreSQL."""
    config, file, (old, new) = egress_config(tmp_path), tmp_path / "backup.zip", [tmp_path / n for n in ("old", "new")]
    old.mkdir(), new.mkdir()
    with Site() as site, Corral(old, config, database_url) as original:
        household, busy = Household(original), original.session()
        busy.send(plan(bash("echo 1 > saved"), bash("touch begun; until [ -e go ]; do sleep 0.05; done; echo real")))
        (begun,) = wait_for(lambda: original.written("begun"))
        with under_load(original):
            taken = command("backup", file, "--with-key", "--data", original.data, CORRAL_DATABASE=database_url)
        assert (taken["sessions"], taken["lost"], file.stat().st_mode & 0o777) == (2, [], 0o600)

        new_url = database_url and postgres.new_database()
        assert command("restore", file, "--data", new / "data", CORRAL_DATABASE=new_url)["locked_secrets"] == 0
        again = command(
            "restore", file, "--data", tmp_path / "third" if new_url else new / "data", code=1, CORRAL_DATABASE=new_url
        )
        assert "is not empty" in again
        copy = Corral(new, config, new_url)
        with copy:
            household.continues_on(copy, site)
            twin = Session(copy, busy.id)
            assert "unknown" in said(only(twin.settle(), "agent.tool_result")[-1])
            assert said(twin.do(bash("ls"))[0]).endswith("saved\n")
            copy.beta.sessions.delete(busy.id)
            wait_for(lambda: not copy.written("saved"))

        begun.with_name("go").touch()
        assert said(only(busy.settle(), "agent.tool_result")[-1]) == "real\n"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The data folder of a server that has stopped, with one blob and one secret."""
    with Corral(tmp_path_factory.mktemp("small")) as corral:
        corral.beta.files.upload(file=("kept", b"kept " * 50))
        corral.beta.vaults.credentials.create(
            corral.beta.vaults.create(display_name="v").id, auth=vaults.variable(SECRET)
        )
    return corral.data


@pytest.fixture
def file(command, small, tmp_path):
    return tmp_path / command("backup", tmp_path, "--data", small)["path"]


def rewritten(file, change):
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(new := file.with_name("changed.zip"), "w") as archive:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                archive.writestr(name, content)
    return new


def test_a_damaged_or_partial_backup_is_refused_with_nothing_changed(command, file, tmp_path):
    whole, target, chance = file.read_bytes(), tmp_path / "data", random.Random(1)

    def refused(broken, cause="is damaged"):
        assert cause in command("restore", broken, "--data", target, code=1)
        assert not target.exists()

    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        (cut := tmp_path / "cut.zip").write_bytes(whole[:length])
        refused(cut)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
    for member in members * 3:
        extra = int.from_bytes(whole[member.header_offset + 28 : member.header_offset + 30], "little")
        at = member.header_offset + 30 + len(member.filename) + extra + chance.randrange(member.compress_size - 2)
        cut.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        refused(cut)
    for victim in (member.filename for member in members):
        refused(rewritten(file, lambda name, content, victim=victim: None if name == victim else content))
        refused(rewritten(file, lambda name, content, victim=victim: content + b"x" * (name == victim)))
    newer = rewritten(file, lambda name, content: content.replace(b'"format": "', b'"new": 1, "format": "9'))
    refused(newer, "newer Corral")
    refused(tmp_path / "absent.zip", "No such file")
    assert "is damaged" in command("restore", cut, "--check", code=1)
    assert command("restore", file, "--check")["blobs"] == 1


def test_the_sealing_key_travels_only_on_request(command, file, small, tmp_path):
    with zipfile.ZipFile(file) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert SECRET.encode() not in content and (small / "sealing.key").read_bytes().strip() not in content

    assert command("restore", file, "--data", tmp_path / "one")["locked_secrets"] == 1
    assert "sealing.key" in command.notes

    (key := tmp_path / "key").write_bytes(sealing.written([sealing.new_key()]))
    (empty := tmp_path / "two").mkdir()
    assert "not sealed with" in command("restore", file, "--data", empty, "--key", key, code=1)
    assert not list(empty.iterdir())
    key.write_bytes(b"\xef\xbb\xbf" + (small / "sealing.key").read_bytes().replace(b"\n", b"\r\n"))
    assert command("restore", file, "--data", empty, "--key", key)["locked_secrets"] == 0
    assert (empty / "sealing.key").read_bytes() == (small / "sealing.key").read_bytes()


def test_nothing_is_replaced_or_shared_by_mistake(command, file, small, tmp_path):
    assert "replaces nothing" in command("backup", file, "--data", small, code=1)
    assert "has no corral.db" in command("backup", tmp_path, "--data", tmp_path / "typo", code=1)
    assert "--data" in command("backup", tmp_path, code=2, CORRAL_URL="http://127.0.0.1:1")
    assert "is not empty" in command("restore", file, "--data", small, code=1)

    (config := tmp_path / "shared.toml").write_text(f"blobs = {json.dumps(str(small / 'blobs'))}")
    restore = "restore", file, "--data", tmp_path / "data", "--config", config
    assert "--reuse-blobs" in command(*restore, code=1)
    (tmp_path / "data" / "restoring").mkdir(parents=True)  # As a restore that was killed leaves it.
    command(*restore, "--reuse-blobs")
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["corral.db", "server.lock"]


def test_a_blob_that_is_collected_meanwhile_is_not_missed_but_one_that_is_lost_is_reported(
    command, file, tmp_path, monkeypatch
):
    for name in ("collected", "lost"):
        command("restore", file, "--data", tmp_path / name)
    (blob,) = (tmp_path / "lost" / "blobs").glob("*/??/*")
    blob.write_bytes(b"rotten")
    assert blob.name in command("backup", tmp_path / "lost.zip", "--data", tmp_path / "lost", code=1)
    assert len(command("restore", tmp_path / "lost.zip", "--data", tmp_path / "after")["lost"]) == 1

    async def overtaken(wanted, source, target, copy=backup.copy_blobs):
        with closing(sqlite3.connect(tmp_path / "collected" / "corral.db")) as database, database:
            database.execute("DELETE FROM blob_references")
        for workspace_id in wanted:
            await Blobs(tmp_path / "collected" / "blobs").collect(workspace_id, set(), time.time() * 2)
        return await copy(wanted, source, target)

    monkeypatch.setattr(backup, "copy_blobs", overtaken)
    taken = command("backup", tmp_path / "collected.zip", "--data", tmp_path / "collected")
    assert (taken["blobs"], taken["lost"]) == (0, [])
    assert command("restore", taken["path"], "--data", tmp_path / "last")["lost"] == []
