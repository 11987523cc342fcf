"""`corral diff` and `corral apply`."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.cli.directory.applying import merge_into
from corral.cli.directory.changes import Change
from corral.cli.directory.folder import Folder
from corral.cli.failure import Usage
from corral.worktree import git
from corral.worktree.merging import Version
from tests.support.directories import Project
from tests.support.terminal import Shell, clean_environment

LINES = "".join(f"{number}\n" for number in range(1, 10))

EVERY_KIND_OF_CHANGE = r"""
printf '\0\1\377' >> image.bin; head -c 600000 /dev/zero > zeros; echo end >> zeros
chmod 755 run.sh; chmod 600 private; ln -sfn /etc/hostname link; ln -s nowhere dangling
rm -r old; rm was-file; mkdir was-file; echo in > was-file/inner; rm -r was-folder; echo now > was-folder
for name in 'a b' $'new\nline' $'caf\xe9' 'ünï' '-rf' ':(top)x' '*' '"q"\'; do echo more >> "./$name"; done
printf 'x\r\n' >> dos; : > empty
"""


def test_every_kind_of_file_and_change_makes_the_round_trip(start, project, tmp_path):
    names = ["run.sh", "private", "old/deep/file", "was-file", "was-folder/file", "a b", "new\nline", "caf\udce9"]
    project.write(dict.fromkeys(names, "text\n") | {"image.bin": bytes(range(256)) * 2000, "dos": "a\r\n"})
    project.sh("ln -s run.sh link")
    expected = Project(shutil.copytree(project.commit().path, tmp_path / "expected", symlinks=True))
    expected.sh(f"umask 022; {EVERY_KIND_OF_CHANGE}")
    run = start(project.path)
    run.sh(EVERY_KIND_OF_CHANGE)

    run.apply(branch="work")
    assert project.sh("git status -s") == ""
    assert project.sh("git rev-parse work^{tree}") == expected.sh("git add -A; git write-tree")
    patch = run.diff().patch
    assert "new mode 100755" in patch and "Binary files a/image.bin" in patch and "+x\r\n" in patch

    assert set(run.apply().values()) == {"added", "modified", "removed"}
    assert project.state() == expected.state()
    assert not (project.path / "old").exists()
    assert run.apply() == {}


def test_apply_can_be_repeated_and_never_undoes_a_newer_edit(start, project, directory_server):
    run = start(project.write({"a": LINES}).path)
    run.sh("sed -i s/1/one/ a; echo new > b")
    project.write({"a": LINES.replace("9", "nine")})
    assert run.apply() == {"a": "merged", "b": "added"}

    project.sh("sed -i s/one/ONE/ a; rm b")
    assert run.apply() == {}
    run.sh("sed -i s/5/five/ a")
    assert run.apply() == {"a": "merged"}
    assert project.read("a").split() == ["ONE", "2", "3", "4", "five", "6", "7", "8", "nine"]

    project.write({"a": LINES})
    directory_server.beta.sessions.archive(run.id)
    assert run.apply(again=True) == {"a": "modified", "b": "added"}


def test_a_conflict_loses_neither_side(start, project):
    project.write({"text": "base\n", "logo": b"\0base", "i-delete": "base", "it-deletes": "base"})
    run = start(project.path)
    run.sh("echo agent | tee text i-delete both-add; printf '\\0agent' > logo; rm it-deletes")
    project.write({"text": "user\n", "logo": b"\0user", "it-deletes": "user", "both-add": "user\n", "logo.agent": "x"})
    project.sh("rm i-delete")

    assert set(run.apply().values()) == {"conflict"}

    marked = b"<<<<<<< user\nuser\n=======\nagent\n>>>>>>> agent\n"
    assert {name: content for name, (_, content) in project.state().items()} == {
        "text": marked,
        "both-add": marked,
        "logo": b"\0user",
        "logo.agent": b"x",
        "logo.agent2": b"\0agent",
        "i-delete.agent": b"agent\n",
        "it-deletes": b"user",
    }
    assert run.apply() == {}


def test_apply_writes_nothing_outside_into_git_or_over_what_is_ignored(start, project, tmp_path):
    outside = Project(tmp_path / "outside").write({"file": "untouched"})
    project.write({".gitignore": ".env\nbuild/\n", ".env": "mine", "was-folder/file": "untouched"}).commit()
    project.sh(f"ln -s {outside.path} out; ln -s .git inner; ln -s {outside.path}/file pointer")
    run = start(project.path)
    run.sh(
        "rm out inner pointer was-folder/file; "
        "mkdir -p out inner/hooks later .GIT sub/.git build __pycache__ .git/hooks;"
        "echo build/ > .gitignore;"
        "echo agent | tee out/file inner/hooks/x pointer later/file .GIT/config sub/.git/config .git/hooks/x .env "
        "build/x __pycache__/x"
    )
    project.sh(f"ln -s {outside.path} later; rm -r was-folder; ln -s {outside.path} was-folder")
    before = Project(project.path / ".git").state(), outside.state()

    results = run.apply()

    assert (Project(project.path / ".git").state(), outside.state()) == before
    assert results == {
        "out": "removed",
        "out/file": "added",
        "inner": "removed",
        "inner/hooks/x": "added",
        "pointer": "modified",
        "later/file": "conflict",
        "was-folder/file": "unchanged",
        ".gitignore": "modified",
        ".env": "ignored",
    }
    assert (project.read(".env"), project.read("later.agent/file")) == ("mine", "agent\n")
    assert all(map(git.is_gits_own, [".Git/config", "a/.git", ".g\u200cit/x", ".git./x", "GIT~1/x"]))
    assert not any(map(git.is_gits_own, [".gitignore", "a.git/x", ".github/x"]))


def test_a_branch_keeps_uncommitted_edits_apart_and_can_be_extended(start, project):
    project.write({"app/a": LINES, "other": "o", ".gitignore": ".env"}).commit("Start").write(
        {"app/a": LINES.replace("9", "nine")}
    )
    run = start(project.path / "app")
    run.sh("sed -i s/1/one/ a; echo ignored-further-up > .env")
    project.write({"other": "later"}).commit("Later")

    run.apply(branch="fix")
    tip = project.sh("git rev-parse fix")
    assert project.sh("git log --format=%s fix").splitlines()[1:] == [
        "Uncommitted edits that the agent started from",
        "Start",
    ]
    assert project.sh("git diff --numstat fix~ fix; git status -s").split() == ["1", "1", "app/a"]
    run.apply(branch="fix")
    assert project.sh("git rev-parse fix") == tip
    run.sh("echo b > b")
    run.apply(branch="fix")
    assert project.sh("git rev-parse fix~; git show fix:app/b") == f"{tip}b\n"

    project.sh("git checkout -q fix")
    for name, cause in {"main": "exists", "fix": "checked out", "a..b": "does not take", "-f": "does not take"}.items():
        with pytest.raises(Usage, match=cause):
            run.apply(branch=name)


def test_the_commands_against_a_remote_server(start, project, directory_server, tmp_path):
    remote = {"CORRAL_URL": directory_server.url, "CORRAL_API_KEY": directory_server.key}
    cli = Shell(tmp_path, clean_environment() | remote | {"CORRAL_DATA": os.environ["CORRAL_DATA"]})
    run = start(project.write({"a": "base\n"}).path)
    run.sh(r"printf 'first\033[2J\n' > a")
    run.sh("echo second > a")
    project.write({"a": "mine\n"})

    assert cli("diff", run.id, "--at", "2").stdout.endswith("@@ -1 +1 @@\n-base\n+first\\x1b[2J\n")
    assert cli("apply", run.id, code=1).stdout.startswith("conflict a (see the markers in it)\n")


def test_a_session_without_a_directory_can_be_applied_to_any(start, project):
    run = start()
    assert not run.diff().files
    run.bring_in()
    run.sh("echo made > a")
    with pytest.raises(Usage, match="without a directory"):
        run.apply()
    assert run.apply(into=project.path) == {"a": "added"}
    assert run.apply(into=project.path) == {}


def trees(side):
    versions = st.sampled_from(
        [Version("file", f"{word}\n".encode(), 0o644) for word in ("base", side, f"\0{side}")]
        + [Version("link", side.encode())]
    )
    drawn = st.dictionaries(st.sampled_from(["a", "a/b", "a/b/c", "d", "a.agent"]), versions)
    return drawn.map(lambda tree: {p: v for p, v in tree.items() if not any(p.startswith(f"{q}/") for q in tree)})


@settings(max_examples=60)
@given(trees("base"), trees("user"), trees("agent"))
def test_whatever_either_side_wrote_is_still_there_after_a_merge(tmp_path_factory, base, user, agent):
    project = Project(tmp_path_factory.mktemp("merge"))
    changes = [Change(path, base.get(path), agent.get(path)) for path in {*base, *agent}]
    with Folder(project.path) as folder:
        for path, version in user.items():
            folder.swap(path, None, version)
        results = merge_into(folder, sorted(change for change in changes if change.old != change.new), set())

    state = {name: each.encode() if isinstance(each, str) else each[1] for name, each in project.state().items()}
    assert "failed" not in {result.result for result in results}
    assert all(version.content in state[path] for path, version in user.items() if version != base.get(path))
    for path, version in agent.items():
        places = [name for name in state if name.rpartition("/")[2].startswith(path.rpartition("/")[2])]
        assert version == base.get(path) or any(version.content in state[name] for name in places)
