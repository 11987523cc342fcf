import ctypes
import os
import shutil
import tempfile
from pathlib import Path

import anthropic
import pytest

from corral import maintenance, settings
from corral.testing import plan
from tests.features.packages.support import REGISTRIES_ONLY, errors, session_with, sh
from tests.support.server import Corral, Session, bash, only, said, wait_for

ALL_KINDS = {"pip": ["branch"], "npm": ["twig@1"], "apt": ["greeter"]}
USE_ALL = """
python3 -c 'import branch, leaf; print(leaf.VERSION)'; branch
node -p 'require("twig")'; twig
greet; salute
"""
ALL_USED = "1.0\nbranch 1.0\n1.0.0\ntwig 1.0.0\nhello world\nhello world\n"


def builds(corral, pattern="*"):
    return sorted((corral.data / "packages" / "builds").glob(f"*/{pattern}"))


def test_each_kind_is_importable_and_on_the_path(hub):
    session = session_with(hub, **ALL_KINDS)
    assert sh(session, USE_ALL) == ALL_USED
    assert sh(session, "whoami; ls /etc/greeter; PYTHONPATH=src python3 -c 'import leaf'") == "agent\nword\n"
    assert sh(session, "touch /usr/x /opt/packages/{pip,npm}/x").count("Read-only file system") == 3


def test_what_the_agent_installs_wins_and_stays_its_own(hub):
    session = session_with(hub, **ALL_KINDS)
    upgrade = "pip install -q leaf==2.0 2>/dev/null; npm install -g --silent twig@2; leaf; twig"
    assert sh(session, f"""{upgrade}; node -p 'require("twig")'""") == "leaf 2.0\ntwig 2.0.0\n2.0.0\n"
    assert "No module named 'branch'" in sh(session, "uv venv -q v && v/bin/python -c 'import branch'")
    assert sh(session_with(hub, **ALL_KINDS), USE_ALL) == ALL_USED


def test_sessions_share_one_build_and_none_waits_for_it_to_speak(hub, mirror):
    lists = [["shared", "leaf"], ["leaf", "shared", "leaf"], ["shared", "leaf"]]
    sessions = [session_with(hub, pip=names) for names in lists]
    mirror.open.clear()
    try:
        assert only(sessions[0].turn(plan("Hello.")), "agent.message")
        wait_for(lambda: builds(hub, "unfinished-*"))
        for session in sessions:
            session.send(plan(bash("shared"), "Done."))
        wait_for(lambda: all(only(session.history(), "agent.tool_use") for session in sessions))
    finally:
        mirror.open.set()
    for session in sessions:
        assert [said(result) for result in only(session.settle(), "agent.tool_result")] == ["shared 1.0\n"]
    assert mirror.downloads("shared-") == 1


def test_a_failed_install_is_reported_and_tried_again(hub, mirror):
    session = session_with(hub, pip=["late"], npm=["absent; touch x"], apt=["nothing"])
    result = sh(session, "echo works")
    assert result.startswith("works\n")
    for words in ("No matching distribution found for late", "npm said", "Unable to locate package nothing"):
        assert words in result
        assert any(words in message for message in errors(session))
    mirror.add_wheel("late")
    assert sh(session_with(hub, pip=["late"]), "late") == "late 1.0\n"


def test_builds_outlast_the_server_but_not_their_use_and_stay_in_their_workspace(tmp_path, mirror):
    with mirror.corral(tmp_path, mirror.config('managers = ["pip"]')) as corral:
        mirror.open.clear()
        try:
            session_with(corral, pip=["slow"]).turn(plan("Hello."))
            wait_for(lambda: mirror.downloads("slow-"))
            corral.crash()
        finally:
            mirror.open.set()
        assert [build.name.partition("-")[0] for build in builds(corral)] == ["unfinished"]

        corral.start()
        kept = session_with(corral, pip=["slow"])
        assert sh(kept, "slow") == "slow 1.0\n"
        [in_use] = builds(corral)
        first_key = corral.key
        corral.connect(maintenance.create_key(settings.Settings(), data=corral.data, workspace="other"))
        other = session_with(corral, pip=["slow"])
        assert sh(other, "slow") == "slow 1.0\n"
        other.api.delete(other.id)
        wait_for(lambda: not list(corral.data.glob(f"sandboxes/*/{other.id}")))
        assert (len(builds(corral)), mirror.downloads("slow-")) == (2, 3)

        corral.crash()  # Which leaves the first session's sandbox up.
        for build in builds(corral):
            os.utime(build, (0, 0))
        corral.connect(first_key)
        corral.start()
        wait_for(lambda: builds(corral) == [in_use])
        assert sh(Session(corral, kept.id), "slow") == sh(session_with(corral, pip=["slow"]), "slow") == "slow 1.0\n"
        assert mirror.downloads("slow-") == 3


def as_an_ordinary_user():
    """The interpreter may be in root's home folder, so the server keeps the right to read. No child inherits it."""
    if os.geteuid() == 0:
        libc = ctypes.CDLL(None)
        libc.prctl(8, 1, 0, 0, 0)  # PR_SET_KEEPCAPS
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
        read_and_search = 1 << 2
        libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(read_and_search, read_and_search))


@pytest.fixture
def unprivileged(mirror):
    """Makes a server that does not run as root, in a folder that anyone can reach."""

    def make(config=None):
        shutil.copy(mirror.home / "key.gpg", home)
        corral = Corral(home, config or mirror.config(), prepare=as_an_ordinary_user)
        corral.environ = mirror.environ(corral.environ, home) | {"HOME": str(home)}
        return corral

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        (home := Path(scratch)).chmod(0o777)
        yield make


def test_an_ordinary_user_gets_every_kind(unprivileged):
    with unprivileged() as corral:
        assert sh(session_with(corral, **ALL_KINDS), USE_ALL) == ALL_USED
        assert [build.stat().st_uid != 0 for build in builds(corral)] == [True] * 3


def test_what_this_host_cannot_install_is_explained(unprivileged, mirror):
    corral = unprivileged(mirror.config('managers = ["apt"]'))
    (old := corral.home / "bwrap").write_text(
        "#!/bin/sh\n"
        'case "$*" in *--overlay-src*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1;; esac\n'
        f'exec {shutil.which("bwrap")} "$@"\n'
    )
    old.chmod(0o755)
    corral.environ["PATH"] = f"{corral.home}:{corral.environ['PATH']}"
    with corral:
        result = sh(session_with(corral, apt=["greeter"], npm=["twig"]), "echo works")
    assert result.startswith("works\n")
    assert "apt packages need bubblewrap 0.11 or later" in result
    assert "left npm out of packages.managers" in result


def test_unsafe_host_installs_nothing_and_says_so(tmp_path, mirror):
    corral = mirror.corral(tmp_path)
    config = tmp_path / "corral.toml"
    config.write_text(f'sandbox = "unsafe-host"\n{config.read_text()}')
    with corral:
        result = sh(session_with(corral, pip=["leaf"]), "echo works")
    assert result.startswith("works\n")
    assert "unsafe-host sandbox cannot mount them" in result


@pytest.mark.parametrize(
    ("packages", "words"),
    [
        *(({kind: ["--x"]}, f"{kind}.0: must be one package") for kind in ("cargo", "gem", "go")),
        *(({kind: ["ok", "--help"]}, f"packages.{kind}.1: must be one package") for kind in ("apt", "npm", "pip")),
        ({"pip": ["one\ntwo"]}, "must be one package"),
        ({"pip": ["one\0"]}, "must be one package"),
        ({"apt": ["jq curl"]}, "must be one package"),
        ({"apt": ["bash-"]}, "must be one package"),
        ({"pip": ["x"] * 201}, "at most 200"),
    ],
)
def test_bad_lists_are_refused(hub, packages, words):
    with pytest.raises(anthropic.BadRequestError, match=words):
        hub.environment(config={"type": "cloud", "packages": packages})


def test_packages_need_a_network_that_allows_them(hub):
    packages = {"apt": ["g++", "libc6:amd64=2.36-9+deb12u1"], "npm": ["@a/b@^1"], "pip": ["a[b]>=1; os_name=='posix'"]}
    made = hub.environment(config={"type": "cloud", "networking": REGISTRIES_ONLY, "packages": packages})
    closed = REGISTRIES_ONLY | {"allow_package_managers": False}
    with pytest.raises(anthropic.BadRequestError, match="need allow_package_managers"):
        hub.beta.environments.update(made.id, config={"type": "cloud", "networking": closed})
    assert hub.beta.environments.retrieve(made.id) == made
