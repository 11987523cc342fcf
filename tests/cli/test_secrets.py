import pytest

from corral.testing import Call, plan
from tests.support.server import NO_REGISTRIES, bash
from tests.support.sites import API, Site, egress_config
from tests.support.terminal import Shell


@pytest.fixture
def networked(tmp_path, model):
    shell = Shell.under(tmp_path, model.config() + egress_config(tmp_path))
    yield shell
    shell("down")


def test_a_run_gets_only_the_secrets_that_it_names(networked, model, tmp_path):
    networked("secrets", "set", "TOKEN", "--host", API, stdin="\ufefffirst-value\r\n")
    networked("secrets", "set", "OTHER", "--host", API, stdin="other-value")
    with Site() as site:
        call = plan(bash(f'curl -sS -H "Authorization: Bearer $TOKEN" -d "$TOKEN" {site.url()}; echo "[$OTHER]"'))
        networked("run", "--secret", "TOKEN", "--name", "with", call)
        assert "[]" in model.requests[-1].results[-1] and "first-value" not in model.requests[-1].results[-1]

        networked("secrets", "set", "TOKEN", "--body", stdin="second-value")
        assert "Resealed" not in networked("secrets", "rotate-key", code=1).stderr
        networked("down")
        assert networked.json("secrets", "rotate-key")["resealed"] >= 2
        networked("run", "-r", "with", "--secret", "TOKEN", call.replace("plan ", "plan 1"))
        assert "OTHER" in networked("run", "-r", "with", "--secret", "OTHER", "hi", code=2).stderr
        networked("run", "--allow", API, call)
    first, second, without = site.seen
    assert first.headers["authorization"] == "Bearer first-value" and first.body.startswith(b"corral-placeholder-")
    assert (second.headers["authorization"], second.body) == ("Bearer second-value", b"second-value")
    assert without.headers["authorization"].strip() == "Bearer"
    files = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"first-value" not in files and b"second-value" not in files


def test_secrets_are_typed_unseen_listed_and_removed(own_cli):
    with own_cli.on_terminal("secrets", "set", "TYPED", "--host", "A.test", "--host", "*.b.test") as terminal:
        terminal.wait_for("Value of TYPED")
        terminal.type("typed-value\r")
        assert terminal.exit_code() == 0 and "typed-value" not in terminal.text
    for arguments, value, cause in [
        (["NEW"], "v", "--host"),
        (["NEW", "--host", "a.test"], "\n", "empty"),
        (["NEW", "--host", "https://a.test"], "v", "no scheme"),
        (["NEW=typed-value", "--host", "a.test"], "v", "comes from stdin"),
    ]:
        refusal = own_cli("secrets", "set", *arguments, stdin=value, code=2).stderr
        assert cause in refusal and "typed-value" not in refusal
    assert own_cli("secrets", "ls").stdout == "TYPED  a.test, *.b.test\n"
    own_cli("secrets", "rm", "TYPED")
    assert own_cli.api("GET", "/v1/vaults")["data"] == []
    assert "no secret TYPED" in own_cli("run", "--secret", "TYPED", "hi", code=2).stderr


def test_the_built_in_agent_fetches_only_urls_that_it_was_shown(cli, model):
    cli("run", plan(Call("web_fetch", {"url": "http://127.0.0.1:1/made-up"})).replace("127.0", "127\\u002e0"))
    assert "rule: url_sources" in model.requests[-1].results[-1]


def test_doctor_says_whether_search_is_offered(own_cli):
    def search(shell, code=0):
        return next(
            (each["ok"], each["detail"]) for each in shell.json("doctor", code=code) if each["name"] == "search"
        )

    assert search(own_cli) == (None, "web_search is not offered: no service is configured")
    own_cli.write("corral.toml", '[web_search]\nservice = "brave"\napi_key_env = "SEARCH_KEY"\n' + NO_REGISTRIES)
    assert search(own_cli, code=1) == (False, "web_search is not offered: SEARCH_KEY holds no key")
    assert search(own_cli.setting(SEARCH_KEY="key"))[0] is True
