import anthropic
import pytest

from corral.testing import Call, Fail, plan
from tests.support.server import TOOLSET, bash, custom_tool, only, wait_for

OUT = "/mnt/session/outputs"


def listed(session):
    files = session.corral.beta.files.list(scope_id=session.id, extra_query={"include": "corral"})
    return {file.model_extra["corral"]["path"]: file for file in files}


def contents(session):
    return {path: session.corral.beta.files.download(file.id).read() for path, file in listed(session).items()}


def test_the_list_mirrors_the_folder_at_each_idle(served):
    session = served.session()
    session.do(bash(f"cd {OUT}; mkdir sub; for name in same changed gone deleted sub/a.png; do echo 1 > $name; done"))
    first = listed(session)
    assert (first["sub/a.png"].filename, first["sub/a.png"].mime_type) == ("a.png", "image/png")
    served.beta.files.delete(first["deleted"].id)
    session.do(bash("touch same deleted; echo 2 > changed; rm gone"))
    assert contents(session) == {"same": b"1\n", "changed": b"2\n", "sub/a.png": b"1\n"}
    assert listed(session)["same"] == first["same"]
    session.do(bash("rm -r *"))
    assert not listed(session)


def test_outputs_are_there_for_every_stop_reason(served):
    session = served.session(served.agent(tools=[TOOLSET, custom_tool("ask")]))
    stop = session.turn(plan(bash(f"touch {OUT}/failed"), Fail(400)))[-1].stop_reason
    assert (stop.type, set(listed(session))) == ("retries_exhausted", {"failed"})

    session.send(plan(bash(f"touch {OUT}/interrupted; sleep 60")))
    wait_for(lambda: list(served.data.glob(f"sandboxes/*/{session.id}/outputs/interrupted")))
    session.turn({"type": "user.interrupt"})
    assert "interrupted" in listed(session)

    stop = session.turn(plan(bash(f"touch {OUT}/waiting"), Call("ask")))[-1].stop_reason
    assert stop.type == "requires_action" and "waiting" in listed(session)


def test_only_regular_files_are_listed(served, tmp_path):
    (tmp_path / "private").write_text("the host's")
    session = served.session()
    session.do(bash(f"cd {OUT}; ln -s {tmp_path}/private file; ln -s {tmp_path} dir; mkfifo pipe; echo 1 > $'a\\xff'"))
    assert contents(session) == {"a\\xff": b"1\n"}


def test_a_download_cannot_act_as_a_page_or_add_a_header(served):
    session = served.session()
    session.do(bash(f"head -c 3000000 /dev/zero > {OUT}/$'é\"\\r\\nx: y.html'"))
    (file,) = listed(session).values()
    reply = served.http.get(f"/v1/files/{file.id}/content")
    assert reply.content == bytes(3_000_000) and reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9%22%0D%0Ax%3A%20y.html"
    served.beta.sessions.delete(session.id)
    with pytest.raises(anthropic.NotFoundError):
        served.beta.files.download(file.id)


def test_what_is_past_a_limit_is_named_and_the_rest_is_listed(served):
    session = served.session()
    events = session.turn(plan(bash(f"cd {OUT}; truncate -s 501M big; mkdir -p {'d/' * 40}; echo 1 > small")))
    message = only(events, "session.error")[0].error.message
    assert "big (larger than 500 MiB)" in message and "folders deep" in message
    assert contents(session) == {"small": b"1\n"} and events[-1].stop_reason.type == "end_turn"


def test_a_session_without_outputs_never_runs_the_gate(served):
    session = served.session()
    session.turn("hello")
    session.do(bash("echo 1 > elsewhere"))
    events = served.http.get(f"{session.path}/events", params={"include": "corral"}).json()["data"]
    assert "outputs" not in [event.get("gate") for event in events]
