from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from corral.domain.errors import Misconfigured
from corral.store import ANY_WORKSPACE, keys, migrations, open_store, tables

FULL_TEXT = {
    "sqlite": "SELECT sql FROM sqlite_master WHERE sql LIKE '%passage_terms%' ORDER BY name",
    "postgresql": "SELECT indexdef FROM pg_indexes WHERE indexname = 'passage_terms'",
}


async def test_the_migrations_build_the_same_schema_as_a_new_database_gets(store):
    def shape(tx):
        # The full-text index is another kind of thing in each database, and Alembic cannot compare it.
        options = {"include_name": lambda name, kind, parents: not (name or "").startswith("passage_terms")}
        differences = compare_metadata(MigrationContext.configure(tx.connection, opts=options), tables.schema)
        primary = {
            name: inspect(tx.connection).get_pk_constraint(name)["constrained_columns"] for name in tables.schema.tables
        }
        return differences, primary, tx.run(text(FULL_TEXT[tx.connection.dialect.name])).all()

    def migrate_from_nothing(tx):
        tables.schema.drop_all(tx.connection)
        for name in ("alembic_version", "passage_terms"):
            tx.run(text(f"DROP TABLE IF EXISTS {name}"))
        migrations.upgrade(tx.connection)
        return shape(tx)

    differences, _, full_text = created = await store.write(ANY_WORKSPACE, shape)
    assert not differences and full_text
    assert await store.write(ANY_WORKSPACE, migrate_from_nothing) == created


def test_head_names_the_newest_revision():
    assert ScriptDirectory(Path(migrations.__file__).parent).get_current_head() == migrations.HEAD


async def test_data_survives_reopening(store, tmp_path, database_url):
    key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, "team"))
    again = await open_store(tmp_path, database_url)
    assert await again.read(ANY_WORKSPACE, lambda tx: keys.find(tx, keys.digest(key)))
    await again.close()


async def test_data_from_a_newer_version_is_refused(store, tmp_path, database_url):
    await store.write(ANY_WORKSPACE, lambda tx: tx.run(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(Misconfigured, match="newer Corral"):
        await open_store(tmp_path, database_url)


async def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "corral.db").write_text("not a database, though long enough to have a header\n" * 9)
    with pytest.raises(Misconfigured, match=r"corral\.db"):
        await open_store(tmp_path)


async def test_a_missing_postgres_is_named_without_its_password(postgres, tmp_path):
    with pytest.raises(Misconfigured, match="absent") as refusal:
        await open_store(tmp_path, f"postgresql://corral:hunter2@127.0.0.1:{postgres.port}/absent")
    assert "hunter2" not in refusal.value.message
