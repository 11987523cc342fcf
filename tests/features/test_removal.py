"""Each feature is deleted from a copy of the source, which then has to serve data that was written with them all."""

import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import corral as package
from corral import cli
from corral.cli import directory
from corral.cli.client import Address, Client
from corral.testing import Call, follow_plan, plan
from tests.features.deployments.support import cron, deploy
from tests.features.memory.support import Notes
from tests.features.orders.support import Order
from tests.support import mcp_agents, skills, teams
from tests.support.console import Visitor
from tests.support.directories import Run
from tests.support.forks import fork
from tests.support.mcp_server import CURRENT, HttpPort
from tests.support.receiver import Receiver
from tests.support.server import NO_REGISTRIES, TOOLSET, Corral, bash, only, said, wait_for
from tests.support.workers import Site

SOURCE = Path(package.__file__).parent
FEATURES = sorted(path.parent.name for path in SOURCE.glob("features/*/__init__.py"))
LISTS = ("assembly.py", "settings.py", "cli/commands/doctor.py")
LOOPBACK = '[egress]\nallow_private = ["127.0.0.1/32"]'
TRACES = (
    *("<guide path", "<skill path", "<memory>", "corral.state_updated", "agent.mcp_tool_result", "not an http"),
    *("agent.thread_message_received", '"verified"', '"satisfied"', "corral.directory_applied"),
)


def delete(feature, source):
    """Its folder goes, and so do the lines that import it or use what was imported."""
    shutil.rmtree(source / "features" / feature)
    for file in (source / name for name in LISTS):
        text, imports = file.read_text(), re.compile(rf"^from corral\.features\.{feature}\b.* (\w+)\n", re.MULTILINE)
        names = "|".join([feature, *imports.findall(text)])
        file.write_text(re.sub(rf"(?m)^ +(yield (from )?)?({names})[.,(].*\n", "", imports.sub("", text)))


def restore(feature, source):
    shutil.copytree(SOURCE / "features" / feature, source / "features" / feature)
    for name in LISTS:
        shutil.copy(SOURCE / name, source / name)


def mentions(feature, source):
    search = ["grep", "-rE", "--include=*.py", rf"features(\.| import .*\b){feature}\b", source]
    return subprocess.run(search, capture_output=True, text=True).stdout


def serve_from(source, feature, home, port):
    """`corral serve`. Modules that never named a feature stay loaded, since importing would take most of the time."""
    os.dup2(os.open(home / "server.log", os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    sys.dont_write_bytecode = True  # Two edits of one size within a second would look the same to its cache.
    stale = re.compile(rf"corral\.(features\.{feature}|settings|assembly|server|cli\.commands\.(doctor|serve))\b")
    for name in sorted(filter(stale.match, sys.modules), reverse=True):
        parent, _, child = name.rpartition(".")
        vars(sys.modules[parent]).pop(child, None)
        del sys.modules[name]
    for name in ("corral", "corral.features", "corral.cli.commands"):
        sys.modules[name].__path__[:] = [str(source.parent.joinpath(*name.split(".")))]
    assert Path(import_module("corral.cli.commands.doctor").__file__).is_relative_to(source)
    cli.invoke(["serve", f"--data={home / 'data'}", f"--config={source.parent / 'corral.toml'}", f"--port={port}"])


def veteran_session(corral, project, mcp_url):
    """Its log and its files have traces of every feature that leaves any."""
    (project / "AGENTS.md").write_text("Be brief.")
    notes, mcp = Notes(corral, lesson="Use tabs."), mcp_agents.attached({"port": mcp_url})
    agent = corral.agent(
        tools=[TOOLSET, *mcp["tools"]],
        mcp_servers=mcp["mcp_servers"],
        skills=[skills.custom(skills.upload(corral, "rounding"))],
        multiagent={"type": "coordinator", "agents": [corral.agent(name="worker").id]},
    )
    resources = [{"type": "memory_store", "memory_store_id": notes.id}]
    sent = directory.send(Client(Address(corral.url, corral.key)), project)
    session = Run(corral, session_id=corral.session(agent, resources=resources, extra_body=sent).id)
    work = plan(
        [bash("echo kept > work"), skills.read("skills/rounding/SKILL.md"), Call("web_fetch", {"url": ""})],
        [Call("update_state", {"constraints": ["Use tabs."]}), mcp_agents.call("echo", say="hello")],
        teams.start("worker", "Look around."),
    )
    Order(corral, session_id=session.id, objective=work, verify=["test -e work"]).settled()
    notes.write("/lesson", "Use spaces.")
    corral.model.script = lambda request: teams.verdict("satisfied") if "You review" in request.system else "Done."
    session.turn(teams.outcome())
    corral.model.script = follow_plan
    session.apply(into=project)
    log = corral.http.get(f"{session.path}/export").text
    assert [trace for trace in TRACES if trace not in log] == []
    return session


def leave_work_waiting(corral, receiver):
    """Records and jobs that outlive their feature."""
    receiver.subscribe(corral, "session.status_idled")
    deploy(corral, schedule=cron("0 3 1 1 *"))
    nightly = {"memory_store_id": Notes(corral).id, "schedule": {"expression": "0 3 1 1 *"}}
    corral.http.post("/v1/dream_schedules", json=nightly).raise_for_status()
    Site(corral).session().turn(plan(bash("true")))


@pytest.fixture(scope="module")
def veteran(tmp_path_factory):
    """Its server is stopped, and each test starts another on the same data."""
    home, port = tmp_path_factory.mktemp("corral"), HttpPort(CURRENT)
    with Receiver() as receiver, Corral(home, LOOPBACK) as corral, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORRAL_DATA", str(home / "terminal"))
        session = veteran_session(corral, tmp_path_factory.mktemp("project"), port.url)
        leave_work_waiting(corral, receiver)
        corral.stop()
        yield session
    port.stop()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return shutil.copytree(SOURCE, tmp_path_factory.mktemp("source") / "corral")


@pytest.fixture(params=FEATURES)
def feature(request, source):
    delete(request.param, source)
    yield request.param
    restore(request.param, source)


def test_without_one_feature_the_server_works_and_old_sessions_go_on(feature, source, veteran):
    assert not mentions(feature, source)
    corral = veteran.corral
    config = (corral.home / "corral.toml").read_text()
    (source.parent / "corral.toml").write_text(config.replace(NO_REGISTRIES, "") if feature == "packages" else config)
    corral.process = fork(corral.environ, serve_from, source, feature, corral.home, corral.port)
    try:
        wait_for(corral._healthy)
        events = veteran.turn(plan(bash("cat work")))
        assert said(only(events, "agent.tool_result")[0]).endswith("kept\n")
        assert events[-1].stop_reason.type == "end_turn" and not only(events, "session.error")
        assert Visitor(corral).get(f"/sessions/{veteran.id}").status_code == (404 if feature == "timeline" else 200)
    finally:
        corral.stop()
    assert "Traceback" not in corral.log()
