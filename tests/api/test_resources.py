import anthropic
import pytest

URL = "https://git.example.com/team/project.git"


def repository(**fields):
    return {"type": "github_repository", "url": URL, **fields}


def test_resources_are_shown_listed_and_removed(api):
    upload = api.beta.files.upload(file=("a.csv", b"1"))
    branch = {"type": "branch", "name": "feature/x"}
    given = [{"type": "file", "file_id": upload.id}, repository(authorization_token="first-token", checkout=branch)]
    session, resources = api.session(resources=given), api.beta.sessions.resources
    file, clone = session.get().resources
    assert (file.mount_path, clone.mount_path) == (f"/mnt/session/uploads/{upload.id}", "/workspace/project")
    assert clone.checkout.name == "feature/x" and file.file_id != upload.id
    (copy,) = api.beta.files.list(scope_id=session.id)
    assert (copy.id, copy.scope.id, copy.filename, copy.downloadable) == (file.file_id, session.id, "a.csv", False)

    added = resources.add(session.id, type="file", file_id=upload.id, mount_path="b.csv")
    assert list(resources.list(session.id, limit=2)) == [file, clone, added]
    assert [each.resources for each in api.beta.sessions.list()] == [[file, clone, added]]
    assert resources.retrieve(added.id, session_id=session.id) == added
    with pytest.raises(anthropic.NotFoundError):
        resources.retrieve(added.id, session_id=api.session().id)

    rotated = resources.update(clone.id, session_id=session.id, authorization_token="second-token")
    assert rotated.updated_at > clone.updated_at and "-token" not in rotated.to_json() + session.get().to_json()
    assert not any(b"second-token" in path.read_bytes() for path in api.data.glob("corral.db*"))

    assert resources.delete(added.id, session_id=session.id).session_resource_id == added.id
    api.beta.files.delete(copy.id)
    assert session.get().resources == [rotated] and not list(api.beta.files.list(scope_id=session.id))


def test_a_bad_resource_is_refused_and_leaves_no_session(api):
    upload, agent, environment = api.beta.files.upload(file=("a.csv", b"1")), api.agent(), api.environment()

    def file(path):
        return {"type": "file", "file_id": upload.id, "mount_path": path}

    for resources, cause in [
        ([file("../a")], "no '..'"),
        ([file("a\nb")], "control characters"),
        ([file("é" * 200)], "255 bytes"),
        ([file("/mnt/session/uploads")], "is a folder"),
        ([file("a"), file("/mnt/session/uploads/a")], "clashes"),
        ([file("a/b"), file("a.txt"), file("a")], "clashes"),
        ([file(str(n)) for n in range(501)], "at most 500 files"),
        ([repository(), repository()], "clashes"),
        ([repository(mount_path="/etc")], "must go in /workspace"),
        ([repository(url="http://git.example.com/a")], "https://HOST/PATH"),
        ([repository(url="https://git.example.com/a/../b")], "https://HOST/PATH"),
        ([repository(url="https://git.example.com:99999/a")], "Port out of range"),
        ([repository(url="https://me:hunter2@git.example.com/a")], "no credentials"),
        ([repository(authorization_token="hunter2\r\nx: y")], "printable ASCII"),
        ([repository(checkout={"type": "branch", "name": "--upload-pack=x"})], "Git allows"),
        ([repository(checkout={"type": "commit", "sha": "main"})], "sha"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=cause) as refusal:
            api.session(agent, environment, resources=resources)
        assert "hunter2" not in str(refusal.value)
    assert not list(api.beta.sessions.list()) and list(api.beta.files.list()) == [upload]


def test_later_changes_are_limited_to_files_and_tokens(api):
    upload = api.beta.files.upload(file=("a.csv", b"1"))
    session, resources = api.session(resources=[{"type": "file", "file_id": upload.id}]), api.beta.sessions.resources
    assert "only a file can be added" in api.http.post(f"{session.path}/resources", json=repository()).text
    with pytest.raises(anthropic.BadRequestError, match="only a repository has a token"):
        resources.update(session.get().resources[0].id, session_id=session.id, authorization_token="token")
    api.beta.sessions.archive(session.id)
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        resources.add(session.id, type="file", file_id=upload.id, mount_path="b")
