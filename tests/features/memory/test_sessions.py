from contextlib import contextmanager

import pytest

from corral.testing import Call, plan
from tests.features.memory.support import Notes
from tests.support.server import Corral, Session, bash, message, only, said, wait_for


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running


def inside(command):
    return bash(f"cd {Notes.folder} && {command}")


def news(corral):
    """What the model was told about memory in its latest request."""
    return [text for text in corral.model.requests[-1].texts("user") if text.startswith("<memory>")]


@contextmanager
def in_the_midst_of(session, command):
    """The body runs after the command has changed its files, and before its call ends."""
    session.send(
        plan(inside(f"{command}; touch /tmp/{session.id}; while [ -e /tmp/{session.id} ]; do sleep .02; done"))
    )
    (flag,) = wait_for(lambda: session.corral.written(session.id))
    yield
    flag.unlink()
    session.settle()


def test_files_become_memories_and_memories_files(shared_corral):
    notes = Notes(shared_corral, old="moved\n", stale="gone\n", seed="\ufeffone\r\n")
    before, session = notes.ids(), notes.session(instructions="Keep it short.")
    write = Call("write", {"file_path": f"{notes.folder}/new/é.md", "content": "new\n"})
    start = session.do(write, inside("mv old new/ && rm stale && echo two >> seed && touch empty"))
    assert not any(result.is_error for result in start)
    assert notes.files() == {"/new/é.md": "new\n", "/new/old": "moved\n", "/seed": "\ufeffone\r\ntwo\n", "/empty": ""}
    assert notes.ids()["/new/old"] == before["/old"]
    assert len(notes.versions(session_id=session.id)) == 5
    system = shared_corral.model.requests[-1].system
    assert all(words in system for words in (notes.folder, "What we know.", "Keep it short."))
    assert news(shared_corral) == []

    notes.write("/seed", "\ufeffone\r\ntwo\nthree\n")
    notes.delete("/new/old")
    notes.delete("/new/é.md")
    notes.write("/new", "a file now\n")
    (result,) = session.do(inside("cat new; tail -1 seed; echo more >> new"))
    assert said(result) == "a file now\nthree\n"
    session.do("Nothing more.")
    (told,) = news(shared_corral)
    assert "- seed: modified by the user\n  + three\n- new/old: deleted" in told
    assert notes.files()["/new"] == "a file now\nmore\n"


def test_a_conflict_keeps_both_sides_and_says_so(server):
    notes = Notes(server, port="port 1\n", kept="a\n", back="a\n", list="a\n", moved="m\n")
    session = notes.session()
    with in_the_midst_of(session, "echo port 2 > port; rm kept; echo b | tee -a back >> list; mv moved there"):
        for path, text in {"/port": "port 3\n", "/kept": "b\n", "/list": "a\nc\n", "/moved": "m\nn\n"}.items():
            notes.write(path, text)
        notes.delete("/back")
    marked = f"<<<<<<< in the store\nport 3\n=======\nport 2\n>>>>>>> from {session.id}\n"
    files = {"/back": "a\nb\n", "/kept": "b\n", "/list": "a\nc\nb\n", "/port": marked, "/there": "m\nn\n"}
    assert notes.files() == files
    (told,) = news(server)
    assert {line.split(":")[0] for line in told.splitlines() if "Conflict" in line} == {"- back", "- kept", "- port"}
    assert said(session.do(inside("cat *"))[0]) == "".join(files.values())


def test_what_cannot_be_saved_is_reported_and_stays_in_the_folder(server, tmp_path):
    (private := tmp_path / "private").write_text("the host's")
    notes = Notes(server, big="small\n", linked="text\n")
    session = notes.session()
    bad = f"yes | head -c 102401 > big; printf '\\xff' > binary; ln -sf {private} linked; ln -s {tmp_path} folder"
    session.do(
        inside(f"{bad}; mkfifo pipe; touch $'a\\nb' $'\\xff'; mkdir -p {'d/' * 22}; echo fine > fine"), bash(":")
    )
    assert notes.files() == {"/big": "small\n", "/linked": "text\n", "/fine": "fine\n"}
    (told,) = news(server)
    reasons = {line[2:].split(":")[0]: line for line in told.splitlines() if "Not saved" in line}
    wanted = {"big": "102,400", "binary": "UTF-8", "linked": "link", "folder": "link", "pipe": "special"}
    wanted |= {"a\\nb": "U+000A", "\\udcff": "UTF-8", "d/" * 20 + "d": "20 segments"}
    assert reasons.keys() == wanted.keys()
    assert all(words in reasons[name] for name, words in wanted.items())
    (error,) = only(session.history(), "session.error")
    assert "big: Not saved" in error.error.message

    notes.write("/big", "first\nsmall\n")
    notes.write("/folder/private", "through the link")
    notes.write("/" + "n" * 300, "a name that no file can have")
    size, _ = session.do(inside("wc -c < big"), inside("printf 'small\\nlast\\n' > big"))
    assert (said(size), notes.files()["/big"]) == ("102401\n", "first\nsmall\nlast\n")
    assert private.read_text() == "the host's"
    assert news(server)[1].count("cannot be put here") == 2


def test_a_merge_that_is_too_large_loses_neither_side(server):
    notes = Notes(server, log="start\n")
    session = notes.session()
    with in_the_midst_of(session, "yes ours | head -n 12000 >> log"):
        notes.write("/log", theirs := "start\n" + "theirs\n" * 12_000)
    assert notes.files() == {"/log": theirs}
    assert "too large" in news(server)[-1]
    session.do(inside("sed -i '3,$d' log"))
    assert notes.files() == {"/log": f"{theirs}ours\n"}


def test_a_store_that_is_read_only_archived_or_deleted(server):
    notes = Notes(server, a="one\n")
    reader, writer = notes.session(access="read_only"), notes.session()
    write = Call("write", {"file_path": f"{notes.folder}/b", "content": ""})
    assert all(result.is_error for result in reader.do(inside("echo x > a"), inside("rm a"), write))
    writer.do(inside("echo two >> a"))
    assert said(reader.do(inside("cat a"))[0]) == "one\ntwo\n"
    assert "a: modified by another session\n  + two" in news(server)[-1]

    notes.api.archive(notes.id)
    writer.do(inside("echo three >> a"))
    assert "archived" in news(server)[-1]
    assert notes.files() == {"/a": "one\ntwo\n"}
    notes.api.delete(notes.id)
    assert said(reader.do(inside("ls | wc -l"))[0]) == "0\n"
    assert said(writer.do(inside("tail -1 a"))[0]) == "three\n"


def test_forks_and_handoffs_share_the_store_and_a_rewind_leaves_it(server):
    notes = Notes(server)
    session = notes.session()
    session.do(inside("echo early > early"))
    session.do(inside("echo parent >> log"))
    for route, body in (("fork", {}), ("handoff", {"goal": "Go on."})):
        heir = Session(server, server.http.post(f"{session.path}/{route}", json=body).json()["id"])
        assert heir.get().resources == session.get().resources
        heir.do(inside(f"echo {route} >> log"))
    assert len(list(session.api.list(memory_store_id=notes.id))) == 3

    second = only(session.history(), "user.message")[1]
    rewound = server.http.post(f"{session.path}/rewind", json={"before_event_id": second.id}).json()
    assert rewound["not_undone"]["memories"] == [f"{notes.folder}/log"]
    assert said(session.do(inside("cat log"))[0]).endswith("]\nparent\nfork\nhandoff\n")  # After word of a new shell.
    session.api.delete(session.id)
    assert notes.files() == {"/early": "early\n", "/log": "parent\nfork\nhandoff\n"}


def test_news_needs_no_sandbox_and_an_interrupt_saves_what_was_written(server):
    notes = Notes(server)
    session = notes.session()
    session.do("Hello.")
    notes.write("/a", "news\n")
    session.do("Hello again.")
    assert "+ news" in news(server)[0]
    assert not list(server.data.glob(f"sandboxes/*/{session.id}"))

    session.send(plan(inside(f"echo half >> a; touch /tmp/{session.id}; sleep 60")))
    wait_for(lambda: server.written(session.id))
    session.turn({"type": "user.interrupt"})
    assert notes.files() == {"/a": "news\nhalf\n"}


def test_a_scheduled_session_has_the_same_mount(server):
    notes = Notes(server, log="by hand\n")
    deployment = server.beta.deployments.create(
        name="nightly",
        agent=server.agent().id,
        environment_id=server.environment().id,
        initial_events=[message(plan(inside("echo scheduled >> log")))],
        resources=[{"type": "memory_store", "memory_store_id": notes.id}],
    )
    Session(server, server.beta.deployments.run(deployment.id).session_id).settle()
    assert notes.files() == {"/log": "by hand\nscheduled\n"}


def test_a_bad_file_that_appears_during_the_last_reply_sends_the_model_back(server, monkeypatch):
    notes = Notes(server)
    session = notes.session()
    session.do(inside(f"touch {session.id}"))

    def as_a_background_job_would(request):
        server.written(session.id)[0].write_bytes(b"\xff")
        return "Done."

    monkeypatch.setattr(server.model, "script", as_a_background_job_would)
    assert len(only(session.turn("Finish."), "agent.message")) == 2
    assert "not UTF-8" in news(server)[0]


def test_threads_share_one_copy_and_no_sync_sees_a_call_half_done(server):
    notes, child = Notes(server, log="start\n"), server.agent(name="child")
    session = notes.session(server.agent(multiagent={"type": "coordinator", "agents": [child.id]}))
    flag = f"/tmp/{session.id}"
    rewrite = f'old=$(cat log); : > log; touch {flag}; while [ -e {flag} ]; do sleep .02; done; echo "$old" child > log'
    delegate = Call("create_agent", {"agent": "child", "message": plan(inside(rewrite))})
    session.send(plan(delegate, bash(f"until [ -e {flag} ]; do sleep .02; done"), "Waiting."))
    wait_for(lambda: "Waiting." in map(said, only(session.history(), "agent.message")))
    assert notes.files() == {"/log": "start\n"}
    notes.write("/log", "start\nuser\n")
    server.written(session.id)[0].unlink()
    session.settle()
    assert notes.files() == {"/log": "start child\nuser\n"}
