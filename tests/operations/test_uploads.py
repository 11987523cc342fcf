import os
from hashlib import sha256

from corral.testing import Call
from tests.support.server import Corral, bash, only, said

UPLOADS = "/mnt/session/uploads"


def file(corral, path, content=b"3\n"):
    return {"type": "file", "file_id": corral.beta.files.upload(file=("in.csv", content)).id, "mount_path": path}


def test_each_spelling_of_a_path_lands_in_the_uploads_read_only(served):
    paths = ["a.csv", "/b.csv", f"{UPLOADS}/c d.csv", "/mnt/user-data/e.md", "/workspace/data/f.csv"]
    given = [file(served, path) for path in paths]
    session = served.session(resources=given)
    served.beta.files.delete(given[0]["file_id"])
    read, written, linked, copied = session.do(
        bash(f"cat {UPLOADS}/*.csv {UPLOADS}/mnt/user-data/e.md /mnt/user-data/e.md /workspace/data/f.csv"),
        bash(f"echo 4 >> {UPLOADS}/a.csv"),
        bash("echo 4 >> data/f.csv"),
        bash(f"cp {UPLOADS}/a.csv data/ && echo 4 >> data/a.csv && cat data/a.csv"),
    )
    assert said(read) == "3\n" * 6 and said(copied) == "3\n4\n"
    assert "Read-only" in said(written) and "Read-only" in said(linked)


def test_the_first_request_says_where_the_files_are_and_starts_nothing(served):
    session = served.session(resources=[file(served, "sales.csv")])
    session.turn("hello")
    assert f'{UPLOADS}/sales.csv (uploaded as "in.csv", 2 bytes)' in served.model.requests[-1].system
    assert not list(served.data.glob(f"sandboxes/*/{session.id}"))


def test_files_come_and_go_under_a_live_shell(served):
    session, resources = served.session(), served.beta.sessions.resources
    session.do(bash("kept=yes; git init -q"))
    large = os.urandom(3 << 20)
    added = [resources.add(session.id, **file(served, path, large)) for path in ("deep/a", "/workspace/in [1].bin")]
    (result,) = session.do(bash(f"echo $kept; cat {UPLOADS}/deep/a in*.bin | wc -c; git status --porcelain"))
    assert said(result) == f"yes\n{2 * len(large)}\n" and f"{UPLOADS}/deep/a" in served.model.requests[-1].system

    for resource in added:
        resources.delete(resource.id, session_id=session.id)
    resources.add(session.id, **file(served, "deep", b"new\n"))
    (result,) = session.do(bash(f"echo $kept; cat {UPLOADS}/*; ls; touch 'in [1].bin'; git status --porcelain"))
    assert said(result) == 'yes\nnew\n?? "in [1].bin"\n'


def test_a_link_is_never_made_through_a_link_or_over_a_file(served, tmp_path):
    session = served.session()
    session.do(bash(f"ln -s {tmp_path} away; echo mine > taken"))
    for path in ("/workspace/away/a", "/workspace/taken"):
        resource = served.beta.sessions.resources.add(session.id, **file(served, path))
    served.beta.sessions.resources.delete(resource.id, session_id=session.id)
    assert said(session.do(bash("cat taken"))[0]) == "mine\n" and not list(tmp_path.iterdir())


def test_a_file_whose_bytes_are_lost_is_reported_and_the_turn_goes_on(served):
    session = served.session(resources=[file(served, "a", b"lost"), file(served, "b", b"alive")])
    next(path for path in served.data.glob("blobs/*/*/*") if path.name == sha256(b"lost").hexdigest()).unlink()
    (result,) = session.do(bash(f"cat {UPLOADS}/*"))
    (error,) = only(session.history(), "session.error")
    assert "missing from the data folder" in error.error.message
    assert said(result).startswith("alive") and error.error.message in said(result)


def test_without_isolation_the_model_is_told_the_real_path(tmp_path):
    corral = Corral(tmp_path)
    config = tmp_path / "corral.toml"
    config.write_text(f'sandbox = "unsafe-host"\n{config.read_text()}')
    with corral:
        session = corral.session(resources=[file(corral, "in.csv")])
        session.turn("hello")
        path = corral.model.requests[-1].system.rpartition("\n- ")[2].partition(" (")[0]
        assert said(session.do(Call("read", {"file_path": path}))[0]) == "3\n"
