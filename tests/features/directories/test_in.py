"""What the agent gets, at the start and on continuing."""

import io
import json
import os
import random

import pytest

from corral.cli import directory
from corral.cli.directory import history
from corral.cli.failure import Usage
from corral.testing import plan
from corral.worktree.git import Git, GitFailed
from tests.support.directories import Project, Run
from tests.support.server import bash, wait_for

LINES = "".join(f"{number}\n" for number in range(1, 10))
TREE = "find . -path ./.git -prune -o ! -type d -print | LC_ALL=C sort | xargs"


def test_the_copy_has_uncommitted_edits_and_history_but_nothing_private(start, project, monkeypatch):
    monkeypatch.setattr(history, "COMMITS", 2)
    monkeypatch.setenv("CORRAL_DATA", str(project.path / "data"))
    project.write({"old": "first-secret", ".gitignore": "\ufeff.env\r\nbuild/\r\n"}).commit("One")
    project.sh("git rm -q old")
    project.write({"a.py": "a\n", "gone.py": "x\n", "lib/b.py": "b\n"}).commit("Two")
    project.write({"c.py": "c\n"}).commit("Three")
    project.sh("echo stashed-secret > a.py; git stash -q; git remote add origin https://me:url-secret@example.com/x")
    Project(project.path / "vendor").write({"v.py": "v\n"}).commit().write({".env": "inner-secret"})
    outside = Project(project.path.parent / "outside").write({"b.py": "outside-secret"})
    project.sh(f"rm -r gone.py lib; ln -s {outside.path} lib")
    project.write({"a.py": "edited\n", "new.py": "", ".env": "env-secret", "build/x": "", "data/key": "key-secret"})
    before = project.state(with_git=True)

    run = start(project.path)

    assert run.sh(TREE).split() == ["./.gitignore", "./a.py", "./c.py", "./lib", "./new.py", "./vendor/v.py"]
    status, log = run.sh("git fsck 2>&1 >/dev/null; git status -sb; echo ==; git log --format=%s").split("==")
    assert status.splitlines()[:3] == ["## main", " M a.py", " D gone.py"]
    assert log.split() == ["Three", "Two"]
    assert (
        run.sh("(grep -r secret .; git cat-file --batch-all-objects --batch | grep -a secret) | wc -l").strip() == "0"
    )
    assert not run.diff().files
    assert {
        name: file for name, file in project.state(with_git=True).items() if "data/" not in name
    }.items() <= before.items()


def test_a_plain_folder_a_subfolder_and_a_repository_without_commits_all_work(start, project):
    project.write(
        {"app/a.py": "a\n", "app/x.log": "", "other": "elsewhere", ".gitignore": "*.log\ntmp/\n", "tmp/t": ""}
    )
    assert start(project.path).sh(f"{TREE}; ls -A").split() == [
        *("./.gitignore", "./app/a.py", "./other"),
        *(".gitignore", "app", "other"),
    ]
    project.sh("git init -qb trunk")
    assert "No commits yet on trunk" in start(project.path).sh("git status -sb")
    project.commit().write({"app/a.py": "b\n"})
    inside = start(project.path / "app").sh(
        "git status -s; git cat-file --batch-all-objects --batch | grep -ac else || :"
    )
    assert inside.split() == ["M", "a.py", "0"]
    assert directory.files(project.path / "tmp") == ["t"]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_the_copied_history_is_sound_whether_git_had_packed_it_or_not(project, tmp_path, object_format, monkeypatch):
    project.sh(f"git init -qb main --object-format={object_format}")
    project.write({"packed": LINES}).commit().sh("git gc -q")
    project.write({str(size): random.Random(size).randbytes(size) for size in (0, 15, 16, 2048, 70_000, 300_000)})
    project.commit("Loose").sh("git worktree add -q --detach ../linked")
    head = history.Head.of(Git(tmp_path / "linked"))

    copy = Project(tmp_path / "copy").write(head.copy())
    copy.sh("git fsck --strict; git verify-pack .git/objects/pack/*.idx; git checkout -q .")
    assert (copy.state(), copy.sh("git log --format=%s")) == (project.state(), "Loose\nStart\n")

    monkeypatch.setattr(history, "LARGEST_PAST", 1000)
    assert Project(tmp_path / "short").write(head.copy()).sh("git fsck; git log --format=%s") == "Loose\n"


def test_a_directory_over_the_limit_is_refused_with_its_largest_folders(project):
    project.write({"data/raw/a.bin": "", "models/b.bin": "", "cache/c.bin": "", "a.py": "", ".gitignore": "cache"})
    project.sh("truncate -s 400M data/raw/a.bin; truncate -s 200M models/b.bin; truncate -s 9G cache/c.bin")
    with pytest.raises(
        Usage, match=r"(?s)600 MiB in 4 files.*400.0 MiB +1 files  data/\n +200.0 MiB +1 files  models/"
    ):
        directory.send(None, project.path)
    with pytest.raises(Usage, match="not a directory"):
        directory.send(None, project.path / "a.py")


def test_one_upload_starts_many_sessions_which_outlive_it(shared_corral, project):
    first = Run(shared_corral)
    fields = directory.send(first.client, project.write({"a": "shared\n"}).path, keep=True)
    path = f"/v1/directories/{fields['directory_id']}"
    assert shared_corral.http.get(path).json().items() >= {"files": 1, "size_bytes": 7, "expires_at": None}.items()
    one, two = (Run(shared_corral, session_id=shared_corral.session(extra_body=fields).id) for _ in range(2))
    assert shared_corral.http.delete(path).is_success

    one.sh("echo one > a")
    assert two.sh("cat a").strip() == "shared"
    assert project.read("a") == "shared\n"
    assert one.apply() == {"a": "modified"}
    two.bring_in()
    assert two.sh("cat a").strip() == "one"
    with pytest.raises(Exception, match="There is no directory"):
        shared_corral.session(extra_body=fields)


def test_a_malformed_bundle_is_refused(directory_server):
    def header(path, **more):
        return json.dumps({"path": path, **more}).encode() + b"\n"

    outside = [header(path) for path in ("../a", "/etc/a", "a//b", "a/.", "a\0", "x" * 256, "")]
    malformed = [b"tar", b"[1]\n", header(3), header("a", mode=0o4755), header("a", size=-1), header("\ud800")]
    for bundle, cause in [
        *((each, "not inside") for each in outside),
        *((each, "malformed header") for each in malformed),
        (header("a", size=5) + b"abc", "ends in the middle"),
        (header("a", type="link", size=4) + b"/etc" + header("a/b"), "not a folder"),
    ]:
        response = directory_server.http.post("/v1/directories", files={"file": io.BytesIO(bundle)})
        assert (response.status_code, cause in response.text) == (400, True), (bundle, response.text)


def test_continuing_merges_the_users_edits_and_tells_the_model(start, project, directory_server, capsys):
    project.write({"both": LINES, "clash": "base\n", "gone": "x", "logo": b"\0base", "kept": "k", "hole": bytes(9)})
    run = start(project.commit().path)
    run.sh(
        "sed -i s/1/one/ both; echo agent > clash; printf '\\0agent' > logo; mkdir notes; echo n > notes/a; date > x"
    )
    project.write({"both": LINES.replace("9", "nine"), "clash": "user\n", "logo": b"\0user", "notes": "n", "x/y": "y"})
    project.sh("rm gone; chmod +x kept")
    project.write({os.fsdecode(b"caf\xe9"): "odd"})

    run.bring_in()

    seen = run.sh("cat both clash logo logo.agent notes.agent/a x/y caf*; test ! -e gone -a -x kept -a -f x.agent")
    assert seen.startswith(LINES.replace("1", "one").replace("9", "nine"))
    assert "<<<<<<< user\nuser\n=======\nagent\n>>>>>>> agent\n" in seen
    assert "8 files" in capsys.readouterr().err
    told = "".join(directory_server.model.requests[-1].texts("user"))
    assert '"gone": deleted' in told and '"clash": has conflict markers' in told and '"logo.agent"' in told
    assert [file["path"] for file in run.diff().files] == ["both", "clash", "logo.agent", "notes.agent/a", "x.agent"]

    events = len(list(run.handle.history()))
    run.bring_in()
    assert len(list(run.handle.history())) == events
    assert run.apply().items() >= {"both": "modified", "clash": "conflict"}.items()


def test_the_users_commits_follow_unless_the_agent_has_its_own(start, project):
    run = start(project.write({"a": "1\n"}).commit("One").path)
    run.sh("echo 2 > a; git status -s")
    run.apply()
    project.commit("Two")
    run.bring_in()
    assert run.sh("git status -s; git log --format=%s; echo 3 > b; git add b; git commit -qm Agent").split() == [
        "Two",
        "One",
    ]

    project.write({"c": "4\n"}).commit("Three")
    run.bring_in()
    assert run.sh("git log -1 --format=%s; git log -1 --format=%s user/HEAD; cat c").split() == ["Agent", "Three", "4"]


def test_rewinding_past_the_users_edits_never_takes_them_from_the_user(start, project, directory_server):
    run = start(project.write({"a": LINES}).path)
    run.sh("sed -i s/1/one/ a")
    second = run.turn(plan(bash("true")))
    project.write({"a": LINES.replace("9", "nine")})
    run.bring_in()
    fork = directory_server.http.post(f"{run.path}/fork", json={}).json()["id"]
    before = next(event.id for event in second if event.type == "user.message")
    assert directory_server.http.post(f"{run.path}/rewind", json={"before_event_id": before}).is_success

    assert run.apply() == {"a": "merged"}
    assert project.read("a") == LINES.replace("1", "one").replace("9", "nine")
    assert start(session_id=fork).apply() == {"a": "unchanged"}
    run.bring_in()
    assert run.sh("cat a").split() == project.read("a").split()


def test_a_running_session_or_a_missing_directory_is_left_alone(start, project, directory_server, capsys):
    run = start(project.write({"a": "1"}).path)
    run.send(plan(bash("touch started; sleep 60")))
    wait_for(lambda: directory_server.written("started"))
    project.write({"a": "2"})
    run.bring_in()
    assert "were not brought in" in capsys.readouterr().err
    run.handle.stop()

    moved = project.path.rename(project.path.with_name("moved"))
    run.bring_in()
    assert "Name it with -C" in capsys.readouterr().err
    with pytest.raises(Usage, match="Name it with -C"):
        run.apply()
    run.bring_in(moved)
    assert run.sh("cat a").startswith("2")
    assert run.apply() == {"started": "added"}


def test_history_stops_short_of_a_file_that_was_committed_and_is_now_ignored(project, tmp_path):
    def copy():
        return history.Head.of(Git(project.path)).copy()

    project.write({".env": "a-secret", "lib/a": ""}).commit("Mistake")
    project.sh("git branch side; echo .env > .gitignore; git rm -q --cached .env")
    with pytest.raises(GitFailed, match=r"holds \.env, which is now ignored"):
        copy()
    project.commit("Untrack").sh("git worktree add -q ../side side")
    Project(tmp_path / "side").write({"b": ""}).commit("Side")
    project.sh("git merge -q side -m Merge; rm -r lib; ln -s /tmp lib")
    project.commit("Link")
    shown = "git fsck >/dev/null; git log --format=%s; git cat-file --batch-all-objects --batch | grep -a secret || :"
    assert Project(tmp_path / "copy").write(copy()).sh(shown).split() == ["Link", "Merge"]
