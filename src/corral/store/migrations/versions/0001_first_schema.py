"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, PrimaryKeyConstraint, Text, text
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "0001"
down_revision = None

_TYPES = {"text": Text, "number": BigInteger, "real": Double, "small": Integer, "flag": Boolean, "bytes": LargeBinary}


def _owned(table: str, key: str, **columns: str) -> None:
    """Each keyword is a type, and its value names the columns of that type. `name?` may be null."""
    op.create_table(
        table,
        Column("workspace_id", Text, nullable=False),
        *(
            Column(name.removesuffix("?"), _TYPES[kind], nullable=name.endswith("?"))
            for kind, names in columns.items()
            for name in names.split()
        ),
        PrimaryKeyConstraint("workspace_id", *key.split()),
    )


def _search_tables() -> None:
    sqlite = op.get_bind().dialect.name == "sqlite"
    types: dict[str, type] = {**_TYPES, "terms": Text if sqlite else TSVECTOR}
    tables = {
        "search_indexes": {"number": "size through_seq into_next", "text": "session_id retired_pins"},
        "passages": {"number": "seq start", "text": "event_id thread_id? call_id? type text", "terms": "terms"},
        "passage_vectors": {"text": "space", "bytes": "signs floats"},
    }
    for table, columns in tables.items():
        key = "number" if table == "search_indexes" else "id"
        op.create_table(
            table,
            Column(key, Integer if sqlite else BigInteger, primary_key=True, autoincrement=key == "number"),
            Column("workspace_id", Text, nullable=False),
            *(
                Column(name.removesuffix("?"), types[kind], nullable=name.endswith("?"))
                for kind, names in columns.items()
                for name in names.split()
            ),
        )
    op.create_index("search_indexes_by_session", "search_indexes", ["workspace_id", "session_id"], unique=True)
    if not sqlite:
        # A search reads what it has just written, and would scan a pending list once for each of its words.
        op.execute("CREATE INDEX passage_terms ON passages USING gin (terms) WITH (fastupdate = off)")
        return
    op.execute(
        "CREATE VIRTUAL TABLE passage_terms"
        " USING fts5(terms, content=passages, content_rowid=id, tokenize=ascii, columnsize=0)"
    )
    op.execute(
        "CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN"
        " INSERT INTO passage_terms (rowid, terms) VALUES (new.id, new.terms); END"
    )
    op.execute(
        "CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN"
        " INSERT INTO passage_terms (passage_terms, rowid, terms) VALUES ('delete', old.id, old.terms); END"
    )


def upgrade() -> None:
    op.create_table(
        "workspaces",
        Column("id", Text, primary_key=True),
        Column("name", Text, nullable=False, unique=True),
        Column("created_at", BigInteger, nullable=False),
    )
    _owned(
        "api_keys",
        "id",
        text="id digest hint name? role",
        number="requests_per_minute? created_at expires_at? revoked_at? last_used_at?",
        real="monthly_cap_usd?",
    )
    _owned(
        "spending",
        "session_id hour model",
        text="session_id model key_id? agent_id agent_name",
        number="hour requests unpriced_requests input_tokens output_tokens cache_read_tokens cache_write_tokens",
        real="cost_usd",
    )
    _owned(
        "records", "kind id", number="created_at archived_at?", text="kind id parent_id name metadata body created_by?"
    )
    _owned(
        "sessions",
        "id",
        text="id primary_thread_id agent_id environment_id deployment_id? started_by? status standing metadata setup"
        " tab?",
        number="agent_version budget_cents? last_seq created_at updated_at archived_at?",
    )
    _owned(
        "threads",
        "session_id id",
        number="epoch last_seq fruitless_wakes created_at updated_at archived_at?",
        flag="busy",
        text="session_id id parent_id? assignment? role? standing rewinds",
    )
    _owned(
        "events",
        "session_id seq",
        number="seq at",
        small="format",
        flag="in_primary_log",
        text="session_id id thread_id? type refers_to? body private?",
    )
    _owned("snapshots", "session_id thread_id", number="seq", text="session_id thread_id format body")
    _owned("inbox", "session_id position", number="position", text="session_id id thread_id type body")
    _owned("jobs", "kind key", number="due_at failures", text="kind key token payload")
    op.create_table(
        "nodes",
        Column("name", Text, primary_key=True),
        Column("url", Text, nullable=False),
        Column("seen_at", BigInteger, nullable=False),
        Column("draining", Boolean, nullable=False),
    )
    _owned("homes", "session_id", number="term", text="session_id node")
    _owned("placements", "session_id hand", number="pid", text="session_id hand node incarnation started")
    _owned(
        "checkpoints", "session_id number", number="number covers", text="session_id id kind manifest? inexact blobs"
    )
    _owned("memories", "store_id id", number="created_at", text="store_id id path version_id")
    _owned(
        "memory_versions",
        "store_id id",
        number="created_at redacted_at? size?",
        text="store_id id memory_id operation created_by? redacted_by? path? sha256?",
        bytes="content?",
    )
    _owned("blob_references", "owner_id digest", text="owner_id digest")
    _owned("secrets", "owner_id", text="owner_id", bytes="sealed")
    _owned("idempotency", "key_digest", number="expires_at", text="key_digest", bytes="response?")

    op.create_index("api_keys_by_digest", "api_keys", ["digest"], unique=True)
    op.create_index("spending_by_key", "spending", ["workspace_id", "key_id", "hour", "cost_usd"])
    has_tab = text("tab IS NOT NULL")
    op.create_index(
        "sessions_with_tabs", "sessions", ["workspace_id", "started_by"], sqlite_where=has_tab, postgresql_where=has_tab
    )
    unsettled = text(
        "(status IN ('running', 'rescheduling') OR status = 'idle' AND"
        """ (standing NOT LIKE '%"stop_reason":{"type":"end_turn"%' OR setup LIKE '%"ask_user"%'))"""
    )
    op.create_index(
        "sessions_unsettled",
        "sessions",
        ["workspace_id", "created_at", "id"],
        sqlite_where=unsettled,
        postgresql_where=unsettled,
    )
    op.create_index("records_by_age", "records", ["workspace_id", "kind", "parent_id", "created_at", "id"])
    op.create_index("sessions_by_age", "sessions", ["workspace_id", "created_at", "id"])
    op.create_index("sessions_by_agent", "sessions", ["workspace_id", "agent_id", "created_at", "id"])
    op.create_index("sessions_by_environment", "sessions", ["workspace_id", "environment_id"])
    op.create_index("sessions_by_deployment", "sessions", ["workspace_id", "deployment_id", "created_at", "id"])
    op.create_index("events_by_id", "events", ["session_id", "id"], unique=True)
    op.create_index("jobs_by_due_time", "jobs", ["due_at"])
    op.create_index("memories_by_path", "memories", ["workspace_id", "store_id", "path"], unique=True)
    of_a_store = ["workspace_id", "store_id"]
    op.create_index("memory_versions_by_age", "memory_versions", [*of_a_store, "created_at", "id"])
    op.create_index("memory_versions_by_memory", "memory_versions", [*of_a_store, "memory_id", "created_at"])
    op.create_index("blob_references_by_digest", "blob_references", ["workspace_id", "digest"])
    op.create_index("idempotency_by_expiry", "idempotency", ["workspace_id", "expires_at"])
    _search_tables()
