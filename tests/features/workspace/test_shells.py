import base64
import json
from contextlib import contextmanager

from corral.features.workspace import shells
from tests.support.server import Corral, bash, wait_for


@contextmanager
def opened(session):
    with session.corral.http.stream("GET", session.path + "/shell") as response:
        frames = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        yield f"{session.path}/shell/{next(frames)['id']}/input", frames


def typed(text, **more):
    return {"data": base64.b64encode(text.encode()).decode(), **more}


def folders(corral):
    return list(corral.data.glob("sandboxes/errands/*"))


def allow_one():
    shells.MOST_IN_A_WORKSPACE = 1


def test_input_is_checked_and_a_repeat_of_it_is_dropped(corral):
    session, other = corral.session(), corral.session()
    session.do(bash("echo one > a"))
    with opened(session) as (path, frames):
        assert corral.http.post(path, json={"data": "not base64"}).status_code == 400
        assert corral.http.post(path.replace(session.id, other.id), json=typed("exit\n")).status_code == 404
        for _ in range(2):
            corral.http.post(path, json=typed("cat a\n"), headers={"idempotency-key": "once"}).raise_for_status()
        corral.http.post(path, json=typed("seq 100000; false", end=True)).raise_for_status()
        *output, last = frames
    lines = b"".join(base64.b64decode(frame["data"]) for frame in output).decode().split()
    assert lines == ["one", *map(str, range(1, 100001))] and last["code"] == 1
    assert corral.http.post(path, json=typed("ls\n")).status_code == 404


def test_hanging_up_or_stopping_the_server_throws_the_shell_away(corral):
    session = corral.session()
    with opened(session) as (path, frames):
        corral.http.post(path, json=typed("yes\n"))
        assert next(frames)["type"] == "output" and folders(corral)
    wait_for(lambda: not folders(corral))
    with opened(session) as (_, frames):
        corral.stop()
        assert not list(frames) and not folders(corral)


def test_a_workspace_has_only_so_many(tmp_path):
    with Corral(tmp_path, prepare=allow_one) as corral:
        with opened(session := corral.session()):
            refusal = corral.http.get(session.path + "/shell")
        assert refusal.status_code == 409 and "Close one" in refusal.text
