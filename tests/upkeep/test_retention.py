import os
import time

import anthropic
import pytest

from corral.domain import clock
from tests.support.server import bash, said, wait_for

DAY = 86_400


def test_gc_removes_what_is_past_its_time_and_loses_nothing_else(command, corral_on_each_database, monkeypatch):
    corral, now = corral_on_each_database, clock.now

    def gc(*options, days):
        monkeypatch.setattr(clock, "now", lambda: now() + days * DAY * clock.SECOND)
        removed = command("gc", "--data", corral.data, *options, CORRAL_DATABASE=corral.environ["CORRAL_DATABASE"])
        counts = {name: each["count"] for name, each in removed.items() if isinstance(each, dict) and each["count"]}
        return counts | ({"sessions": sorted(removed["sessions"])} if removed["sessions"] else {})

    quiet, unsaved, unpacked, awake = sessions = [corral.session() for _ in range(4)]
    unpacked.do(bash("touch unpacked"))
    quiet.do(bash("echo kept > quiet"))
    unsaved.do(bash("touch unsaved"))
    corral.stop()
    corral.start()
    awake.do(bash("touch awake"))
    corral.written("unsaved")[0].write_text("by a background job")
    corral.written("unpacked")[0].write_text("by tar, which keeps a file's old date")
    os.utime(corral.written("unpacked")[0], (0, 0))
    (orphan := corral.written("quiet")[0].parents[2] / "sesn_gone").mkdir()
    (stranger := corral.data / "sandboxes" / "wrkspc_of_another_database" / "sesn_1").mkdir(parents=True)

    stores = corral.beta.memory_stores
    store = stores.create(name="notes").id
    changed, gone, _ = (stores.memories.create(store, path=f"/{n}.md", content="first") for n in range(3))
    stores.memories.update(changed.id, memory_store_id=store, content="second")
    stores.memories.delete(gone.id, memory_store_id=store)

    corral.beta.files.delete(corral.beta.files.upload(file=("old", b"unused")).id)
    (corral.data / "snapshots").mkdir()
    (corral.data / "snapshots" / "format-0000.db").touch()
    for blob in (corral.data / "blobs").glob("*/*/*"):
        os.utime(blob, (0, time.time() - DAY))

    assert gc("--dry-run", days=0) == {"sandboxes": 1, "blobs": 1} == gc(days=29)
    assert not orphan.exists() and stranger.exists()
    past_30_days = {"sandboxes": 1, "memory_versions": 2, "snapshots": 1}
    assert gc("--dry-run", days=31) == past_30_days == gc(days=31)
    assert gc(days=31) == {}
    assert [bool(corral.written(name)) for name in ("quiet", "unsaved", "awake")] == [False, True, True]
    versions = stores.memory_versions.list(store, view="full")
    assert sorted(each.content or each.operation for each in versions) == ["deleted", "first", "second"]
    assert said(quiet.do(bash("cat quiet"))[0]).endswith("kept\n")

    assert gc("--session-days", "40", days=39) == {}
    everyone = sorted(each.id for each in sessions)
    assert gc("--session-days", "40", "--dry-run", days=41)["sessions"] == everyone
    assert gc("--session-days", "40", days=41)["sessions"] == everyone
    with pytest.raises(anthropic.NotFoundError):
        quiet.get()
    corral.stop()
    corral.start()  # It would also find the new jobs by itself, within five seconds.
    wait_for(lambda: not corral.written("awake"))


def test_a_wrong_period_is_named(command, tmp_path):
    (config := tmp_path / "corral.toml").write_text('[retention]\nsession_days = "30d"')
    assert "retention.session_days" in command("gc", "--data", tmp_path, "--config", config, code=1)
