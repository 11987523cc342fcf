import hashlib

import anthropic
import pytest

from corral.domain.resources.memories import MemoryStoreCreate
from corral.operations import memories as operations

BAD_PATHS = ["", "a.md", "/", "/a/", "/a//b", "/./a", "/a/../b", "/a\0", "/a\nb", "/a\u200b", "/a\u2028", "/e\u0301"]
BAD_PATHS += ["/a" * 21, "/" + "é" * 512]


@pytest.fixture
def stores(shared_corral):
    return shared_corral.beta.memory_stores


@pytest.fixture
def store_id(stores):
    return stores.create(name="Notes").id


def refused(status, words, call, *args, **more):
    with pytest.raises(anthropic.APIStatusError, match=words) as raised:
        call(*args, **more)
    assert raised.value.status_code == status
    return raised.value.body["error"]


def test_a_store_from_creation_to_deletion(stores):
    store = stores.create(name="Team", metadata={"a": "1", "b": "2"})
    assert (store.description, stores.update(store.id, name="Team")) == ("", store)
    changed = stores.update(store.id, description="Lessons", metadata={"a": None})
    assert (changed.name, changed.description, changed.metadata) == ("Team", "Lessons", {"b": "2"})
    for name in ("", "x" * 256, "a\nb"):
        refused(400, "name", stores.create, name=name)
    memory = stores.memories.create(store.id, path="/a.md", content="a")
    assert stores.retrieve(store.id) == changed

    assert stores.archive(store.id).archived_at
    assert store.id not in [each.id for each in stores.list()]
    assert store.id in [each.id for each in stores.list(include_archived=True)]
    refused(400, "archived", stores.update, store.id, name="Other")
    refused(400, "archived", stores.memories.create, store.id, path="/b.md", content="")
    refused(400, "archived", stores.memories.update, memory.id, memory_store_id=store.id, content="b")
    stores.memories.delete(memory.id, memory_store_id=store.id)
    stores.memory_versions.redact(memory.memory_version_id, memory_store_id=store.id)

    assert stores.delete(store.id).type == "memory_store_deleted"
    refused(404, "no memory store", stores.memories.list, store.id)
    refused(404, "no memory store", stores.memory_versions.retrieve, memory.memory_version_id, memory_store_id=store.id)


def test_every_change_is_a_version_and_an_old_one_can_be_redacted(stores, store_id):
    memories, versions, where = stores.memories, stores.memory_versions, {"memory_store_id": store_id}
    text = "\ufeffsecret\0 é\r\n"
    first = memories.create(store_id, path="/a.md", content=text)
    assert (first.content, first.content_sha256) == (None, hashlib.sha256(text.encode()).hexdigest())
    assert memories.retrieve(first.id, **where).content == text
    assert memories.update(first.id, content=text, **where) == first
    refused(400, "current version", versions.redact, first.memory_version_id, **where)

    as_read = {"type": "content_sha256", "content_sha256": first.content_sha256}
    second = memories.update(first.id, path="/b.md", content="", precondition=as_read, view="full", **where)
    assert (second.id, second.path, second.content, second.created_at) == (first.id, "/b.md", "", first.created_at)
    stale = refused(409, "has changed", memories.update, first.id, content="x", precondition=as_read, **where)
    assert stale["type"] == "memory_precondition_failed_error"
    refused(409, "has changed", memories.delete, first.id, expected_content_sha256=first.content_sha256, **where)
    memories.delete(first.id, expected_content_sha256=second.content_sha256, **where)
    refused(404, "no memory", memories.retrieve, first.id, **where)

    redacted = versions.redact(first.memory_version_id, **where)
    assert redacted.redacted_by == redacted.created_by
    assert versions.redact(first.memory_version_id, **where) == redacted
    history = list(versions.list(store_id, memory_id=first.id, view="full", limit=1))
    assert [(each.operation, each.path, each.content, each.content_size_bytes) for each in history] == [
        ("deleted", "/b.md", None, None),
        ("modified", "/b.md", "", 0),
        ("created", None, None, None),
    ]
    assert len(list(versions.list(store_id, api_key_id=redacted.created_by.api_key_id, operation="deleted"))) == 1
    assert len(list(versions.list(store_id, created_at_gte=history[1].created_at))) == 2
    assert not [*versions.list(store_id, session_id="sesn_1"), *versions.list(store_id, service_account_id="svac_1")]


def test_bad_paths_and_large_texts_are_refused_by_name(stores, store_id):
    create = stores.memories.create
    for path in BAD_PATHS:
        refused(400, "path: ", create, store_id, path=path, content="")
    refused(400, "content: .*102,400", create, store_id, path="/big", content="é" * 51_201)
    taken = create(store_id, path="/a/b", content="é" * 51_200)
    other = create(store_id, path="/A", content="")
    for path in ("/a/b", "/a", "/a/b/c"):
        error = refused(409, "path: ", create, store_id, path=path, content="")
        assert (error["type"], error["conflicting_memory_id"]) == ("memory_path_conflict_error", taken.id)
        refused(409, "path: ", stores.memories.update, other.id, memory_store_id=store_id, path=path)


def test_lists_go_by_path_and_roll_folders_up(stores, store_id):
    many = [f"/notes/deep/{number:02}" for number in range(21)]
    for path in ["/notes/é", "/notes-old/a", "/notes/a", "/Z", *many]:
        stores.memories.create(store_id, path=path, content=path)

    def paths(**query):
        return [each.path for each in stores.memories.list(store_id, limit=2, **query)]

    assert paths() == ["/Z", "/notes-old/a", "/notes/a", *many, "/notes/é"]
    assert paths(depth=1) == ["/Z", "/notes-old/", "/notes/"]
    assert paths(depth=1, path_prefix="/notes/", view="full") == ["/notes/a", "/notes/deep/", "/notes/é"]
    full = stores.memories.list(store_id, view="full", limit=100).data
    assert len(full) == 20
    assert all(each.content == each.path for each in full)
    for field, value in {"path_prefix": "/notes", "depth": 2, "page": "nonsense"}.items():
        refused(400, field, paths, **{field: value})


def test_a_session_keeps_what_a_store_was_when_it_was_attached(shared_corral, stores):
    def attach(*store_ids, **more):
        return shared_corral.session(
            resources=[{"type": "memory_store", "memory_store_id": each, **more} for each in store_ids]
        )

    ids = [stores.create(name=name, description="Old").id for name in ("Team  Notes", "team/notes", "日本", *"abcdef")]
    session, _ = attach(*ids[:3], instructions="Be brief."), attach(ids[1])
    stores.update(ids[0], name="Renamed", description="New")
    first, *_ = shown = session.get().resources
    assert [each.mount_path for each in shown] == [f"/mnt/memory/{s}" for s in ("team-notes", "team-notes-2", "store")]
    assert (first.name, first.description, first.access) == ("Team  Notes", "Old", "read_write")
    assert len(list(session.api.resources.list(session.id))) == 3
    assert [each.id for each in session.api.list(memory_store_id=ids[0])] == [session.id]

    refused(400, "at most 8", attach, *ids)
    refused(400, "twice", attach, ids[0], ids[0])
    refused(400, "instructions", attach, ids[0], instructions="x" * 4097)
    refused(404, "no memory store", attach, "memstore_none")
    refused(400, "archived", attach, stores.archive(ids[0]).id)


async def test_a_clone_has_the_text_and_a_life_of_its_own(store):
    def scenario(tx):
        source = operations.create_store(tx, MemoryStoreCreate(name="Source")).id
        operations.write(tx, source, "/a.md", "one", None)
        clone = operations.clone_store(tx, source, MemoryStoreCreate(name="Clone"), None).id
        operations.write(tx, source, "/a.md", "two", None)
        return operations.contents(tx, source), operations.contents(tx, clone)

    assert await store.write("wrkspc_1", scenario) == ({"/a.md": "two"}, {"/a.md": "one"})
