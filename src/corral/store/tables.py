"""The schema, the same on SQLite and PostgreSQL. A change here needs a migration.

JSON is stored as text, because JSONB reorders keys and refuses NUL. Times are microseconds since 1970.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import TSVECTOR
from sqlalchemy.schema import SchemaItem

schema = MetaData()


def _text(name: str, *, null: bool = False) -> Column[str]:
    return Column(name, Text, nullable=null)


def _number(name: str, *, null: bool = False) -> Column[int]:
    return Column(name, BigInteger, nullable=null)


def _owned(name: str, key: tuple[str, ...], *items: SchemaItem) -> Table:
    """A table whose rows each belong to a workspace."""
    return Table(name, schema, _text("workspace_id"), *items, PrimaryKeyConstraint("workspace_id", *key))


workspaces = Table(
    "workspaces",
    schema,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    _number("created_at"),
)

api_keys = _owned(
    "api_keys",
    ("id",),
    _text("id"),
    _text("digest"),
    _text("hint"),
    _text("name", null=True),
    _text("role"),
    Column("monthly_cap_usd", Double),
    _number("requests_per_minute", null=True),
    _number("created_at"),
    _number("expires_at", null=True),
    _number("revoked_at", null=True),
    _number("last_used_at", null=True),
    Index("api_keys_by_digest", "digest", unique=True),
)

spending = _owned(
    "spending",
    ("session_id", "hour", "model"),
    _text("session_id"),
    _number("hour"),
    _text("model"),
    _text("key_id", null=True),
    _text("agent_id"),
    _text("agent_name"),
    _number("requests"),
    _number("unpriced_requests"),
    _number("input_tokens"),
    _number("output_tokens"),
    _number("cache_read_tokens"),
    _number("cache_write_tokens"),
    Column("cost_usd", Double, nullable=False),
    Index("spending_by_key", "workspace_id", "key_id", "hour", "cost_usd"),
)

records = _owned(
    "records",
    ("kind", "id"),
    _text("kind"),
    _text("id"),
    _text("parent_id"),
    _number("created_at"),
    _number("archived_at", null=True),
    _text("name"),
    _text("metadata"),
    _text("body"),
    _text("created_by", null=True),
    Index("records_by_age", "workspace_id", "kind", "parent_id", "created_at", "id"),
)

_HAS_TAB = text("tab IS NOT NULL")

UNSETTLED = text(
    "(status IN ('running', 'rescheduling') OR status = 'idle' AND"
    """ (standing NOT LIKE '%"stop_reason":{"type":"end_turn"%' OR setup LIKE '%"ask_user"%'))"""
)
"""The few sessions that are at work, have failed or may need someone. Adding it to a query for them saves a scan."""

sessions = _owned(
    "sessions",
    ("id",),
    _text("id"),
    _text("primary_thread_id"),
    _text("agent_id"),
    _number("agent_version"),
    _text("environment_id"),
    _text("deployment_id", null=True),
    _text("metadata"),
    _text("setup"),
    _number("budget_cents", null=True),
    _text("started_by", null=True),
    _text("tab", null=True),
    _text("status"),
    _text("standing"),
    _number("last_seq"),
    _number("created_at"),
    _number("updated_at"),
    _number("archived_at", null=True),
    Index("sessions_by_age", "workspace_id", "created_at", "id"),
    Index("sessions_by_agent", "workspace_id", "agent_id", "created_at", "id"),
    Index("sessions_by_environment", "workspace_id", "environment_id"),
    Index("sessions_by_deployment", "workspace_id", "deployment_id", "created_at", "id"),
    Index("sessions_with_tabs", "workspace_id", "started_by", sqlite_where=_HAS_TAB, postgresql_where=_HAS_TAB),
    Index("sessions_unsettled", "workspace_id", "created_at", "id", sqlite_where=UNSETTLED, postgresql_where=UNSETTLED),
)

threads = _owned(
    "threads",
    ("session_id", "id"),
    _text("session_id"),
    _text("id"),
    _text("parent_id", null=True),
    _text("assignment", null=True),
    _text("role", null=True),
    _text("standing"),
    Column("busy", Boolean, nullable=False),
    _number("epoch"),
    _number("last_seq"),
    _number("fruitless_wakes"),
    _text("rewinds"),
    _number("created_at"),
    _number("updated_at"),
    _number("archived_at", null=True),
)

events = _owned(
    "events",
    ("session_id", "seq"),
    _text("session_id"),
    _number("seq"),
    _text("id"),
    _text("thread_id", null=True),
    Column("in_primary_log", Boolean, nullable=False),
    _text("type"),
    _text("refers_to", null=True),
    _number("at"),
    Column("format", Integer, nullable=False),
    _text("body"),
    _text("private", null=True),
    Index("events_by_id", "session_id", "id", unique=True),
)

snapshots = _owned(
    "snapshots",
    ("session_id", "thread_id"),
    _text("session_id"),
    _text("thread_id"),
    _number("seq"),
    _text("format"),
    _text("body"),
)

inbox = _owned(
    "inbox",
    ("session_id", "position"),
    _text("session_id"),
    _number("position"),
    _text("id"),
    _text("thread_id"),
    _text("type"),
    _text("body"),
)

jobs = _owned(
    "jobs",
    ("kind", "key"),
    _text("kind"),
    _text("key"),
    _text("token"),
    _text("payload"),
    _number("due_at"),
    _number("failures"),
    Index("jobs_by_due_time", "due_at"),
)

placements = _owned(
    "placements",
    ("session_id", "hand"),
    _text("session_id"),
    _text("hand"),
    _text("node"),
    _text("incarnation"),
    _number("pid"),
    _text("started"),
)

nodes = Table(
    "nodes",
    schema,
    Column("name", Text, primary_key=True),
    _text("url"),
    _number("seen_at"),
    Column("draining", Boolean, nullable=False),
)

homes = _owned("homes", ("session_id",), _text("session_id"), _text("node"), _number("term"))

checkpoints = _owned(
    "checkpoints",
    ("session_id", "number"),
    _text("session_id"),
    _number("number"),
    _text("id"),
    _text("kind"),
    _number("covers"),
    _text("manifest", null=True),
    _text("inexact"),
    _text("blobs"),
)

memories = _owned(
    "memories",
    ("store_id", "id"),
    _text("store_id"),
    _text("id"),
    _text("path"),
    _text("version_id"),
    _number("created_at"),
    Index("memories_by_path", "workspace_id", "store_id", "path", unique=True),
)

memory_versions = _owned(
    "memory_versions",
    ("store_id", "id"),
    _text("store_id"),
    _text("id"),
    _text("memory_id"),
    _text("operation"),
    _number("created_at"),
    _text("created_by", null=True),
    _number("redacted_at", null=True),
    _text("redacted_by", null=True),
    _text("path", null=True),
    _text("sha256", null=True),
    _number("size", null=True),
    Column("content", LargeBinary, nullable=True),
    Index("memory_versions_by_age", "workspace_id", "store_id", "created_at", "id"),
    Index("memory_versions_by_memory", "workspace_id", "store_id", "memory_id", "created_at"),
)

blob_references = _owned(
    "blob_references",
    ("owner_id", "digest"),
    _text("owner_id"),
    _text("digest"),
    Index("blob_references_by_digest", "workspace_id", "digest"),
)

secrets = _owned("secrets", ("owner_id",), _text("owner_id"), Column("sealed", LargeBinary, nullable=False))

idempotency = _owned(
    "idempotency",
    ("key_digest",),
    _text("key_digest"),
    Column("response", LargeBinary, nullable=True),
    _number("expires_at"),
    Index("idempotency_by_expiry", "workspace_id", "expires_at"),
)

# The search tables have keys of one number, because FTS5 knows a row by nothing else.
_ROW_NUMBER = BigInteger().with_variant(Integer, "sqlite")

search_indexes = Table(
    "search_indexes",
    schema,
    Column("number", _ROW_NUMBER, primary_key=True),
    _text("workspace_id"),
    _text("session_id"),
    _number("size"),
    _number("through_seq"),
    _number("into_next"),
    _text("retired_pins"),
    Index("search_indexes_by_session", "workspace_id", "session_id", unique=True),
)

passages = Table(
    "passages",
    schema,
    Column("id", _ROW_NUMBER, primary_key=True, autoincrement=False),
    _text("workspace_id"),
    _number("seq"),
    _number("start"),
    _text("event_id"),
    _text("thread_id", null=True),
    _text("call_id", null=True),
    _text("type"),
    _text("text"),
    # FULL_TEXT_INDEX covers this.
    Column("terms", Text().with_variant(TSVECTOR, "postgresql"), nullable=False),
)

passage_vectors = Table(
    "passage_vectors",
    schema,
    Column("id", _ROW_NUMBER, primary_key=True, autoincrement=False),
    _text("workspace_id"),
    _text("space"),
    Column("signs", LargeBinary, nullable=False),
    Column("floats", LargeBinary, nullable=False),
)

FULL_TEXT_INDEX = {
    "postgresql": ["CREATE INDEX passage_terms ON passages USING gin (terms) WITH (fastupdate = off)"],
    "sqlite": [
        "CREATE VIRTUAL TABLE passage_terms"
        " USING fts5(terms, content=passages, content_rowid=id, tokenize=ascii, columnsize=0)",
        "CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN"
        " INSERT INTO passage_terms (rowid, terms) VALUES (new.id, new.terms); END",
        "CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN"
        " INSERT INTO passage_terms (passage_terms, rowid, terms) VALUES ('delete', old.id, old.terms); END",
    ],
}
