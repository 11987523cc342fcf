import pytest

from corral.testing import plan
from tests.support.origins import git
from tests.support.server import bash, kinds, only, said, wait_for

COMMIT = "git commit -q --allow-empty -m work"


def repository(url, token=None, **more):
    return {"type": "github_repository", "url": url, **({"authorization_token": token} if token else {}), **more}


@pytest.fixture(scope="module")
def public(origin):
    return origin.repository("public")


def test_a_branch_or_a_commit_is_checked_out(served, origin, public):
    sha = git(origin.home / "public.git", "rev-parse", "next")
    upload = served.beta.files.upload(file=("a.csv", b"3\n"))
    session = served.session(
        resources=[
            {"type": "file", "file_id": upload.id, "mount_path": "/workspace/public/data/a.csv"},
            repository(public),
            repository(public, mount_path="/workspace/more/branch", checkout={"type": "branch", "name": "next"}),
            repository(public, mount_path="more/commit", checkout={"type": "commit", "sha": sha}),
        ]
    )
    (result,) = session.do(
        bash("cat public/version more/*/version public/data/*; touch more/x; git -C public status -s")
    )
    assert said(result) == "1\n2\n2\n3\n"


def test_a_clone_can_be_the_whole_workspace(served, public):
    session = served.session(resources=[repository(public, mount_path="/workspace")])
    assert said(session.do(bash(f"{COMMIT}; cat version; git status -s"))[0]) == "1\n"


def test_a_push_works_with_a_token_that_stays_outside_and_on_its_path(served, origin):
    url, neighbour = origin.repository("private", "first-token"), origin.repository("private-2", "first-token")
    limited = served.environment(config={"type": "cloud", "networking": {"type": "limited"}})
    session = served.session(environment=limited, resources=[repository(url, "first-token")])
    pushed, other, searched = session.do(
        bash(f"cd private; git switch -qc work; {COMMIT}; git push -q origin work"),
        bash(f"git ls-remote {neighbour}"),
        bash("env; git config -l; GIT_TRACE_REDACT=0 GIT_CURL_VERBOSE=1 git fetch"),
    )
    assert not pushed.is_error and git(origin.home / "private.git", "log", "-1", "--format=%s", "work") == "work"
    assert other.is_error and not any(login for path, login in origin.seen if path.startswith("/private-2"))
    assert "first-token" not in said(searched) and "Authorization" not in said(searched)
    assert not [path for path in served.home.rglob("*") if path.is_file() and b"first-token" in path.read_bytes()]

    origin.tokens["private"], resources = "second-token", served.beta.sessions.resources
    resource = session.get().resources[0]
    assert session.do(bash("git fetch"))[0].is_error
    resources.update(resource.id, session_id=session.id, authorization_token="robot:second-token")
    assert not session.do(bash("git fetch"))[0].is_error and origin.seen[-1][1] == "robot:second-token"
    resources.delete(resource.id, session_id=session.id)
    fetched, kept = session.do(bash("git fetch"), bash("cat version"))
    assert fetched.is_error and said(kept) == "1\n"


def test_each_failure_has_its_error_and_the_turn_goes_on(served, origin, public):
    locked = origin.repository("locked", "right")
    failures = [
        ("authentication", repository(locked)),
        ("authentication", repository(locked, "wrong-token")),
        ("forbidden", repository(locked, "forbidden")),
        ("not_found", repository(f"{origin.url}/absent.git")),
        ("checkout", repository(public, checkout={"type": "branch", "name": "absent"})),
        ("checkout", repository(public, checkout={"type": "commit", "sha": "a" * 40})),
        ("clone", repository(f"{origin.forbidden_url}/a")),
    ]
    given = [resource | {"mount_path": str(index)} for index, (_, resource) in enumerate(failures)]
    session = served.session(resources=[*given, repository(public)])
    (result,) = session.do(bash("ls -A"))
    errors = [event.error for event in only(session.history(), "session.error")]
    assert [(error.type, error.repository_url, error.retry_status.type) for error in errors] == [
        (f"repository_{kind}_error", resource["url"], "retrying") for kind, resource in failures
    ]
    assert result.content[0].text == "public\n" and all(error.message in said(result) for error in errors)
    assert "rule:" in errors[-1].message and not list(served.data.glob(f"sandboxes/*/{session.id}/mounts/*/drafts"))


def test_a_clone_is_made_once_and_a_failed_one_is_tried_at_the_next_start(served, origin, public):
    session = served.session(resources=[repository(public), repository(origin.repository("late", "right"), "wrong")])
    session.do(bash("mv public moved"))
    late = session.get().resources[1]
    served.beta.sessions.resources.update(late.id, session_id=session.id, authorization_token="right")
    served.stop()
    served.start()
    assert said(session.do(bash("touch late/new && ls"))[0]).endswith("]\nlate\nmoved\n")


def test_a_slow_clone_holds_up_neither_the_first_token_nor_an_interrupt(served, origin):
    url = origin.repository("slow")
    session = served.session(resources=[repository(url)])
    origin.open.clear()
    try:
        session.send(plan(["Looking.", bash("ls slow")]))
        wait_for(lambda: origin.seen and origin.seen[-1][0].startswith("/slow"))
        assert "agent.message" in kinds(session.history())
        assert f"/workspace/slow: {url}" in served.model.requests[-1].system
        assert "Interrupted" in said(only(session.turn({"type": "user.interrupt"}), "agent.tool_result")[0])
    finally:
        origin.open.set()
    assert said(session.do(bash("ls slow"))[0]) == "version\n"
    assert [path for path, _ in origin.seen].count("/slow.git/info/refs") == 1


def test_clones_of_one_repository_take_turns_and_hold_up_no_other(served, origin):
    def started(url):
        session = served.session(resources=[repository(url)])
        session.send(plan(bash("cat */version")))
        return session

    def clones_of(name):
        return [path for path, _ in origin.seen].count(f"/{name}.git/info/refs")

    popular, other = origin.repository("popular"), origin.repository("unpopular")
    origin.open.clear()
    try:
        sessions = [started(popular) for _ in range(5)]
        wait_for(lambda: clones_of("popular") >= 4)
        sessions.append(started(other))
        wait_for(lambda: clones_of("unpopular"))
        assert clones_of("popular") == 4
    finally:
        origin.open.set()
    assert [said(only(session.settle(), "agent.tool_result")[0]) for session in sessions] == ["1\n"] * 6
