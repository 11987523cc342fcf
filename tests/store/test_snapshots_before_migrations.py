import pytest
from sqlalchemy import text

from corral.domain.errors import Misconfigured
from corral.store import ANY_WORKSPACE, keys, migrations, open_store, transfer


@pytest.fixture
def next_release(store, monkeypatch):
    """Its migration destroys data."""

    def upgrade(connection, wanted=None, real=migrations.upgrade):
        if wanted:
            return real(connection, wanted)
        connection.execute(text("DELETE FROM api_keys"))
        return connection.execute(text("UPDATE alembic_version SET version_num = '9000'"))

    present = migrations.HEAD
    monkeypatch.setattr(migrations, "HEAD", "9000")
    monkeypatch.setattr(migrations, "upgrade", upgrade)
    return present


async def test_a_migration_waits_for_a_snapshot_that_the_old_release_can_open(
    store, next_release, tmp_path, database_url, monkeypatch
):
    key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, "team"))

    def has_key(tx):
        return keys.find(tx, keys.digest(key)) is not None

    (tmp_path / "snapshots").write_text("in the way")
    with pytest.raises(Misconfigured, match="no snapshot"):
        await open_store(tmp_path, database_url)
    assert await store.read(ANY_WORKSPACE, has_key)

    (tmp_path / "snapshots").unlink()
    await (await open_store(tmp_path, database_url)).close()
    assert not await store.read(ANY_WORKSPACE, has_key)

    monkeypatch.undo()
    (tmp_path / "snapshots" / f"format-{next_release}.db").rename(tmp_path / "snapshots" / transfer.FILE)
    earlier = await open_store(tmp_path / "snapshots")
    assert await earlier.read(ANY_WORKSPACE, has_key)
    await earlier.close()
