"""What files and resources hold on to, and when they let go."""

import pytest

from corral.blobs import Stored
from corral.domain import clock
from corral.domain.errors import NotFound
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.session_resources import FileParams, RepositoryParams
from corral.domain.resources.sessions import SessionSetup
from corral.operations import files, resources, sessions
from corral.store import jobs, references, secrets
from corral.store import sessions as rows
from corral.vault import Sealer

WORKSPACE, BLOB, SEALER = "wrkspc_test", Stored("a" * 64, 1), Sealer([bytes(32)])


def new_session(tx):
    agent = SessionAgent(id="agent_test", version=1, name="test", model={"id": "model"})
    return rows.create(tx, SessionSetup(agent=agent, environment_id="env_test", metadata={})).id


async def test_an_expired_file_is_refused_and_releases_its_bytes(store, monkeypatch):
    file = await store.write(WORKSPACE, lambda tx: files.create(tx, "a", "text/csv", BLOB, expires_in_seconds=3600))
    assert (await store.read(WORKSPACE, jobs.survey))[0] == []
    monkeypatch.setattr(clock, "now", lambda: clock.to_micros(file.expires_at))
    for use in (files.downloadable, lambda tx, file_id: files.copy(tx, file_id, "sesn_test")):
        with pytest.raises(NotFound) as refusal:
            await store.write(WORKSPACE, lambda tx, use=use: use(tx, file.id))
        assert refusal.value.code == "file_expired"
    (due,), _ = await store.read(WORKSPACE, jobs.survey)
    await files.expiry_job(store).run(due)
    assert await store.read(WORKSPACE, lambda tx: (references.in_use(tx), files.get(tx, file.id))) == (set(), file)


async def test_copied_resources_outlive_their_session_and_go_with_their_own(store):
    def story(tx):
        upload, first, second = files.create(tx, "a", "text/csv", BLOB), new_session(tx), new_session(tx)
        repository = RepositoryParams(type="github_repository", url="https://a.example/b", authorization_token="token")
        resources.attach(tx, SEALER, first, [FileParams(type="file", file_id=upload.id, mount_path="a"), repository])
        resources.copy(tx, SEALER, first, second)
        files.delete(tx, upload.id)
        sessions.delete(tx, first)

        file, clone = resources.of(tx, second)
        assert (file.mount_path, clone.mount_path) == ("/mnt/session/uploads/a", "/workspace/b")
        assert files.get(tx, file.content.file_id).session_id == second and references.in_use(tx) == {BLOB.digest}
        assert SEALER.recall(tx, clone.id) == b"token"

        sessions.delete(tx, second)
        assert not (references.in_use(tx) or secrets.get(tx, clone.id) or files.of_session(tx, second))

    await store.write(WORKSPACE, story)
