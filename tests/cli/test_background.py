import json
import socket
import stat

from corral.testing import Call, Pause, plan
from tests.support.server import NO_REGISTRIES
from tests.support.terminal import eventually


def is_asked(model, task):
    return any(task in request.texts("user") for request in model.requests)


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


def test_commands_that_start_together_share_one_private_server(own_cli):
    commands = [own_cli.start("run", plan(f"Answer {n}.")) for n in range(3)]
    assert [own_cli.finish(command).stdout for command in commands] == [f"Answer {n}.\n" for n in range(3)]
    assert len(own_cli.json("ls")) == 3
    assert stat.S_IMODE((own_cli.background / "key").stat().st_mode) == 0o600
    assert own_cli.key() not in (own_cli.background / "server.log").read_text()

    url = own_cli.server()["url"]
    assert own_cli.json("down") == {"stopped": True} and not is_listening(url)
    assert own_cli.json("down") == {"stopped": False}


def test_a_run_survives_the_server_being_killed_under_it(own_cli):
    steps = [Call("bash", {"command": command}) for command in ("echo one", "sleep 2; echo two >> n", "cat n")]
    watching = own_cli.fork("run", plan(*steps, "Survived."))
    assert "echo one" in watching.stderr.readline()
    eventually(lambda: "no result yet" in (log := own_cli("log").stdout) or "Survived.\n" in log)
    own_cli.crash_server()
    progress = watching.stderr.read()
    assert own_cli.finish(watching).stdout == "Survived.\n"
    assert [progress.count(text) for text in ("│ one", "✓ bash sleep 2", "✓ bash cat n", "│ two")] == [1, 1, 1, 1]

    own_cli.crash_server()
    assert [session["status"] for session in own_cli.json("ls")] == ["done"]


def test_down_is_not_undone_by_a_watcher(own_cli, model):
    watching = own_cli.fork("run", task := plan(Pause()))
    eventually(lambda: is_asked(model, task))
    own_cli("down")
    assert "corral down" in own_cli.finish(watching, code=1).stderr
    assert own_cli.json("down") == {"stopped": False}


def test_changes_restart_the_server_only_for_new_work_while_nothing_runs(own_cli, model):
    own_cli("run", "-d", "--name", "long", plan(Pause()))
    first = own_cli.server()["pid"]
    rekeyed = own_cli.setting(ANTHROPIC_API_KEY="a-new-key", ANTHROPIC_BASE_URL=model.url)
    assert "is busy" in rekeyed("run", "hi").stderr
    rekeyed("stop", "long")
    assert own_cli.server()["pid"] == first

    rekeyed("run", "hi")
    second = own_cli.server()["pid"]
    assert second != first and "a-new-key" not in json.dumps(own_cli.server())

    own_cli.write("corral.toml", model.config().replace('= "scripted"', '= "scripted-chat"', 1))
    rekeyed("run", "hi")
    assert own_cli.server()["pid"] != second and model.requests[-1].protocol == "openai"


def test_an_idle_server_exits(own_cli):
    own_cli.setting(CORRAL_IDLE_SECONDS="1")("ls")
    eventually(lambda: not is_listening(own_cli.server()["url"]))


def test_a_mistyped_config_is_one_line(own_cli):
    own_cli.write("corral.toml", 'defualt_model = "x"\n')
    for command in (["run", "hi"], ["serve", "--port", "0"], ["keys", "create"]):
        [line] = own_cli(*command, code=1).stderr.splitlines()
        assert "defualt_model" in line
    assert [check["name"] for check in own_cli.json("doctor", code=1) if check["ok"] is False] == ["config"]


def test_with_no_model_the_three_ways_on_are_named(own_cli, model):
    own_cli.write("corral.toml", model.config())  # In the working directory, where it must not be found.
    own_cli.write("corral/corral.toml", NO_REGISTRIES)
    unconfigured = own_cli.setting(CORRAL_CONFIG="")
    for said in (unconfigured("run", "hi", code=1).stderr, unconfigured("doctor").stdout):
        assert "ANTHROPIC_API_KEY" in said and "ollama/NAME" in said and "-m local" in said


def test_the_config_is_found_in_the_users_directory(own_cli, model):
    own_cli.write("corral/corral.toml", model.config() + NO_REGISTRIES)
    checks = {check["name"]: check for check in own_cli.setting(CORRAL_CONFIG="").json("doctor")}
    assert checks["model"]["detail"] == "scripted" and not own_cli.background.exists()
