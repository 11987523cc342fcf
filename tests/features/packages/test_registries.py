import os

import pytest

from corral.features.packages import survey
from corral.features.packages.apt import Apt
from corral.features.packages.host_tools import HostTools
from corral.features.packages.npm import Npm
from corral.features.packages.pip import Pip
from corral.testing import ScriptedProvider, plan
from tests.features.packages.support import session_with, sh
from tests.support.registries import PASSWORD
from tests.support.server import bash
from tests.support.terminal import Shell

STATUS = "curl -s -o /dev/null -w '%{http_code} ' "


def test_the_agent_installs_with_pip_uv_and_npm(hub):
    session = session_with(hub)
    assert sh(session, "pip install -q branch && python3 -c 'import branch' && leaf") == "leaf 1.0\n"
    assert sh(session, "uv venv -q && uv pip install -q leaf && .venv/bin/leaf") == "leaf 2.0\n"
    install = "npm install --silent --no-audit twig@1 && npm install --silent -g semver"
    assert sh(session, f"""{install} && node -p 'require("twig")' && semver""") == "1.0.0\nsemver 1.0.0\n"


def test_an_unrestricted_sandbox_reaches_a_private_mirror(hub):
    assert sh(session_with(hub, {"type": "unrestricted"}), "pip install -q leaf && leaf") == "leaf 2.0\n"


def test_the_hosts_password_stays_outside_and_only_downloads(hub, mirror):
    session, package = session_with(hub), mirror.url("mirror", "/npm/twig")
    seen = sh(session, "env; grep -r '' /etc/xdg --binary-files=without-match")
    assert seen.count("mirror.test") >= 4
    assert PASSWORD not in seen
    requests = [package, f"-X PUT {package}", mirror.url("mirror", "/admin"), mirror.url("other", "/")]
    assert sh(session, "; ".join(STATUS + request for request in requests)).startswith("200 401 401 403 ")


def test_without_allow_package_managers_a_registry_is_like_any_host(hub, mirror):
    session = session_with(hub, {"type": "limited"})
    result = sh(session, f"{STATUS} {mirror.url('mirror', '/npm/twig')}; test -e /etc/xdg || echo none")
    assert result.startswith("403 none\n")


def test_a_private_mirror_needs_the_operators_consent(tmp_path, mirror):
    with mirror.corral(tmp_path, mirror.config('managers = ["pip"]', allow_private="[]")) as corral:
        assert "(rule: egress.allow_private)" in sh(session_with(corral, pip=["leaf"]), "true")


def test_corral_run_can_install_and_doctor_names_the_registries(tmp_path, mirror):
    with ScriptedProvider() as model:
        shell = Shell.under(tmp_path, model.config() + mirror.config('managers = ["apt", "pip"]'))
        shell = Shell(shell.cwd, mirror.environ(shell.env))
        try:
            shell("run", plan(bash("pip install -q leaf && leaf"), "Done."))
            assert "leaf 2.0" in shell("log").stdout
        finally:
            shell("down")
        lines = {check["name"]: (check["ok"], check["detail"]) for check in shell.json("doctor")}
    works = (True, "From mirror.test, with credentials that stay outside.")
    assert (lines["apt packages"], lines["pip packages"]) == (works, works)
    assert lines["npm packages"] == (True, "Switched off in packages.managers.")


@pytest.fixture
def ask(tmp_path, mirror):
    """Asks a real tool on a host with these files and variables. Nothing is requested from any registry."""

    def asking(manager, files, **variables):
        environ = mirror.environ(os.environ, tmp_path) | variables
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        answer = survey.ask(manager, HostTools({name: value for name, value in environ.items() if value}, ()))
        assert not any(b"s3cret" in content for content in answer.files.values())
        return answer

    return asking


def logins(answer):
    return {credential.url: credential.values[0] for credential in answer.credentials}


def test_pips_extra_indexes_links_and_netrc(ask, tmp_path):
    answer = ask(
        Pip(),
        {"netrc": "machine b.test login me password s3cret\ndefault login me password other\n"},
        NETRC=str(tmp_path / "netrc"),
        PIP_INDEX_URL="https://me:s3cret%2F@a.test/team/simple",
        PIP_EXTRA_INDEX_URL="https://b.test/simple/ file:///wheels",
        PIP_FIND_LINKS="/wheels https://c.test/links.html",
    )
    assert {"a.test", "b.test", "c.test"} <= {index.host for index in answer.indexes}
    assert logins(answer).items() >= {"https://a.test/team/": "s3cret/", "https://b.test/": "s3cret"}.items()
    assert "https://c.test/" not in logins(answer)
    assert b"/wheels" not in answer.files["pip/pip.conf"]


def test_a_pip_with_no_settings_still_names_its_index(ask):
    assert ask(Pip(), {}, PIP_INDEX_URL="").indexes[0].url.startswith("https://")


def test_npms_scopes_and_ways_to_log_in(ask):
    npmrc = """registry = "https://me:s3cret@a.test/"
@team:registry=https://b.test/npm/team
//b.test/npm/:username=me
//b.test/npm/:_password=czNjcmV0
//unrelated.test/:_authToken=s3cret
"""
    answer = ask(Npm(), {"npmrc": npmrc})
    assert answer.files["npmrc"] == b"registry=https://a.test/\n@team:registry=https://b.test/npm/team\n"
    assert logins(answer) == {"https://a.test/": "s3cret", "https://b.test/npm/": "s3cret"}


def test_apts_one_line_sources_and_lists_of_mirrors(ask, tmp_path):
    sources = f"""deb [signed-by={tmp_path}/key.asc] https://me:s3cret@a.test/debian stable main # https://no.test
deb mirror+file:{tmp_path}/mirrors stable main
"""
    files = {"apt/sources.list": sources, "key.asc": "key", "mirrors": "# Nearest first\nhttps://b.test/debian/\n"}
    answer = ask(Apt(), files)
    assert {index.host for index in answer.indexes} == {"a.test", "b.test", "mirror.test"}
    assert logins(answer)["https://a.test/debian"] == "s3cret"
    assert answer.files[f"apt/keys{tmp_path}/key.asc"] == b"key"
    assert answer.files["apt/sources.list.d/sources.list"].decode().splitlines() == [
        f"deb [signed-by=/etc/xdg/apt/keys{tmp_path}/key.asc] https://a.test/debian stable main",
        "deb https://b.test/debian stable main",
    ]


def test_broken_settings_are_named_but_not_quoted(ask):
    answer = ask(Apt(), {"apt/sources.list": "deb https://me:s3cret@a.test\n"})
    assert (answer.indexes, answer.credentials) == ((), ())
    assert "`apt-get indextargets" in answer.trouble
    assert "s3cret" not in answer.trouble
