import subprocess

import pytest

from corral import maintenance, settings
from tests.support.server import bash, only, said, wait_for


@pytest.fixture(scope="module")
def module_database_url():
    """SQLite only: the tests of checkpoints run the same queries on both databases."""


@pytest.fixture(scope="module")
def session(shared_corral):
    session = shared_corral.session()
    session.first, session.second = session.do(
        bash("mkdir -p src/deep; seq 20 > src/a.py; echo gone > b; printf 'x\\r\\ny' > crlf; ln -s /etc/passwd link"),
        bash(
            "sed -i s/^10$/ten/ src/a.py; rm b; chmod +x crlf; printf '\\0' > binary; seq 300000 > large; mkfifo pipe;"
            "echo odd > $'\\xff'; touch ~/noise; mkdir .git; touch .git/HEAD; touch -d @99999999999 src/deep/far"
        ),
    )
    return session


def get(session, route, **query):
    return session.corral.http.get(session.path + route, params=query)


def by_path(session, route, **query):
    page = get(session, route, **query).raise_for_status().json()
    return {item["path"].removeprefix("/workspace/"): item for item in page["data"]}


def test_the_tree_is_listed_as_of_any_event(session):
    then = by_path(session, "/tree", at=session.first.id, path="/workspace/")
    assert list(then) == ["b", "crlf", "link", "src", "src/a.py", "src/deep"]
    assert (then["b"]["size"], then["b"]["mode"], then["link"]["target"]) == (5, "0644", "/etc/passwd")
    assert by_path(session, "/tree", at=session.second.tool_use_id, path="/workspace") == then
    now = by_path(session, "/tree")
    assert "b" not in now and "/mnt/user/noise" in now and now["pipe"]["inexact"] == "fifo"
    assert list(by_path(session, "/tree", path="/workspace/src", depth=1)) == ["src/a.py", "src/deep"]
    roots = ["/mnt/session/outputs", "/mnt/user", "/workspace"]
    assert list(by_path(session, "/tree", depth=1)) == list(by_path(session, "/tree", at="start")) == roots


def test_a_diff_has_patches_or_says_why_not(session, tmp_path):
    changes = by_path(session, "/diff", since=session.first.id)
    assert {path: (change["change"], change["omitted"]) for path, change in changes.items()} == {
        "b": ("removed", None),
        "binary": ("added", "binary"),
        "crlf": ("modified", None),
        "large": ("added", "too_large"),
        "pipe": ("added", "not_saved"),
        "src/a.py": ("modified", None),
        "src/deep/far": ("added", None),
        "\\xff": ("added", None),
    }
    assert (changes["crlf"]["patch"], changes["crlf"]["new"]["mode"]) == ("", "0755")
    (tmp_path / "a.py").write_bytes(
        get(session, "/tree/content", path="/workspace/src/a.py", at=session.first.id).content
    )
    patch = f"--- a/a.py\n+++ b/a.py\n{changes['src/a.py']['patch']}"
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "a.py").read_bytes() == get(session, "/tree/content", path="/workspace/src/a.py").content

    since_start = by_path(session, "/diff", at=session.first.id)
    assert since_start["crlf"]["patch"] == "@@ -0,0 +1,2 @@\n+x\r\n+y\n\\ No newline at end of file\n"
    assert {".git/HEAD", "/mnt/user/noise"} <= by_path(session, "/diff", all=True, patches=False).keys()
    assert list(by_path(session, "/diff", path="/workspace/src/deep")) == ["src/deep/far"]


def test_a_file_is_read_as_bytes_that_no_browser_will_run(session):
    response = get(session, "/tree/content", path="/workspace/large")
    assert response.text == "".join(f"{number}\n" for number in range(1, 300001))
    assert response.headers["content-type"] == "application/octet-stream"
    assert get(session, "/tree/content", path="/workspace/\\xff").text == "odd\n"


@pytest.mark.parametrize(
    ("route", "query", "status", "cause"),
    [
        ("/tree/content", {"path": "/workspace/link"}, 400, "is a link"),
        ("/tree/content", {"path": "/workspace/pipe"}, 400, "could not be saved (fifo)"),
        ("/tree/content", {"path": "/workspace"}, 400, "is a directory"),
        ("/tree/content", {"path": "/workspace/b"}, 404, "no '/workspace/b'"),
        ("/tree/content", {"path": "/workspace/../lineage.json"}, 404, "no '/lineage.json'"),
        ("/tree", {"path": "src"}, 400, "path"),
        ("/tree", {"path": "/workspace/sr"}, 404, "no '/workspace/sr'"),
        ("/tree", {"at": "sevt_unknown"}, 400, "no event 'sevt_unknown'"),
        ("/tree", {"page": "nonsense"}, 400, "page"),
        ("/diff", {"since": ""}, 400, "no event"),
        ("/diff", {"limit": 1001}, 400, "limit"),
        ("/shell", {"term": "a; b"}, 400, "term"),
    ],
)
def test_bad_requests_are_explained(session, route, query, status, cause):
    response = get(session, route, **query)
    assert response.status_code == status and cause in response.json()["error"]["message"]


def test_another_workspace_sees_nothing(session):
    corral = session.corral
    key = maintenance.create_key(settings.load(corral.home / "corral.toml"), data=corral.data, workspace="other")
    for route in ("/tree", "/diff", "/tree/content?path=/workspace/crlf", "/shell"):
        assert corral.http.get(session.path + route, headers={"x-api-key": key}).status_code == 404
    assert corral.http.get("/v1/sessions/no%20such/tree").status_code == 404


@pytest.mark.parametrize("route", ["/tree", "/diff"])
def test_pages_stay_with_their_checkpoint(shared_corral, route):
    session = shared_corral.session()
    session.do(bash("touch {1..5}"))
    pages = [get(session, route, path="/workspace", limit=2).json()]
    session.do(bash("rm *"))
    while cursor := pages[-1]["next_page"]:
        pages.append(get(session, route, path="/workspace", limit=2, page=cursor).json())
    assert [item["path"][-1] for page in pages for item in page["data"]] == list("12345")
    assert get(session, route, path="/workspace", at=pages[0]["checkpoint"]).json()["total"] == 5


def test_the_present_has_what_a_background_job_wrote(shared_corral):
    session = shared_corral.session()
    assert not by_path(session, "/diff")
    session.do(bash("(sleep 0.3; echo late > late) &"))
    wait_for(lambda: "late" in by_path(session, "/diff"))


def test_files_are_saved_before_idle_and_outlive_the_server_and_its_folders(corral):
    session = corral.session()
    session.do(bash("echo kept > a"))
    kinds = [event["type"] for event in get(session, "/events", include="corral").json()["data"]]
    assert kinds.index("agent.tool_result") < kinds.index("corral.checkpoint") < kinds.index("session.status_idle")
    assert not only(session.history(), "corral.checkpoint")
    corral.stop()
    subprocess.run(["rm", "-rf", corral.data / "sandboxes"], check=True)
    corral.start()
    assert get(session, "/tree/content", path="/workspace/a").text == "kept\n"
    (result,) = session.do(bash("cat a"))
    assert "kept" in said(result) and "is gone" not in said(result)
