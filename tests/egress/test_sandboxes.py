"""Real programs in real sandboxes, with no flags, against loopback sites."""

import base64
import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from corral.testing import plan
from tests.support.server import Corral, bash, only, said, wait_for
from tests.support.sites import API, OTHER, Site, egress_config

VALUE = "hunter2-correct-horse"
LOGIN = base64.b64encode(f"me:{VALUE}".encode()).decode()
UV = shutil.which("uv", path=f"{os.environ['PATH']}:{Path(__file__).parents[2]}/.tools/bin")
WHEEL = "greeting-1.0-py3-none-any.whl"


def server(home):
    return Corral(home, egress_config(home) + f'[toolchains.uv]\npath = "{Path(UV).resolve().parent}"\nbin = ["."]\n')


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with server(tmp_path_factory.mktemp("corral")) as running:
        yield running


def limited(*hosts):
    return {"type": "cloud", "networking": {"type": "limited", "allowed_hosts": list(hosts)}}


def variable(hub, vault, name="TOKEN", value=VALUE, hosts=(API,)):
    networking = {"type": "limited", "allowed_hosts": list(hosts)}
    auth = {"type": "environment_variable", "secret_name": name, "secret_value": value, "networking": networking}
    return hub.beta.vaults.credentials.create(vault.id, auth=auth)


def session_with_token(hub, hosts=(API, OTHER)):
    credential = variable(hub, vault := hub.beta.vaults.create(display_name="vault"))
    session = hub.session(environment=hub.environment(config=limited(*hosts)), vault_ids=[vault.id])
    session.vault, session.credential = vault, credential
    return session


def sh(session, command):
    return said(session.do(bash(command))[0])


def egress_events(session):
    events = session.corral.http.get(f"{session.path}/events", params={"include": "corral", "limit": 100}).json()
    return [event for event in events["data"] if event["type"] == "corral.egress"]


def wheel():
    files = {
        "greeting.py": "print('hello')",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarball():
    files = {"package.json": b'{"name": "greeting", "version": "1.0.0"}', "index.js": b"console.log('hello')"}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def repository(folder):
    (folder / "README").write_text("hello\n")
    steps = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm m && git update-server-info"
    subprocess.run(steps, shell=True, cwd=folder, check=True, env={"PATH": os.environ["PATH"]})
    files = (path for path in (folder / ".git").rglob("*") if path.is_file())
    return {f"/repo/{path.relative_to(folder / '.git')}": path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """As the bound host it wants the real secret. As the other it is open to all."""
    files = repository(tmp_path_factory.mktemp("repository")) | {
        "/hello": b"hello\n",
        "/simple/greeting/": f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(),
        f"/{WHEEL}": wheel(),
        "/greeting.tgz": tarball(),
    }

    def answer(http):
        host, path = http.headers["host"], http.path.partition("?")[0]
        if host.startswith(API) and http.headers["authorization"] not in (f"Basic {LOGIN}", f"Bearer {VALUE}"):
            return http.reply(status=401, www_authenticate='Basic realm="registry"')
        if path == "/greeting":
            version = {"name": "greeting", "version": "1.0.0", "dist": {"tarball": f"https://{host}/greeting.tgz"}}
            page = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            return http.reply(json.dumps(page).encode(), content_type="application/json")
        return http.reply(files.get(path, b""), 200 if path in files else 404, content_type="text/html")

    with Site(answer) as site:
        yield site


@pytest.fixture(scope="module")
def worker(hub):
    return session_with_token(hub)


CLIENTS = {
    "curl": "curl -fsS https://me:$TOKEN@$SITE/hello",
    "git": "git clone -q https://me:$TOKEN@$SITE/repo && cat repo/README",
    "pip": "python3 -m pip install -q -t . -i https://me:$TOKEN@$SITE/simple greeting && python3 -m greeting",
    "uv": "uv pip install -q --target . -i https://me:$TOKEN@$SITE/simple greeting && python3 -m greeting",
    "npm": 'echo "//$SITE/:_authToken=$TOKEN" > .npmrc && echo {} > package.json && '
    "npm install --silent --registry https://$SITE greeting && node -e \"require('greeting')\"",
    "python": 'python3 -c "import urllib.request as u; '
    "print(u.urlopen(u.Request('https://$SITE/hello', None, {'authorization': 'Bearer $TOKEN'})).read().decode())\"",
    "node": "node -e \"fetch('https://$SITE/hello', {headers: {authorization: 'Bearer $TOKEN'}})"
    '.then(reply => reply.text()).then(console.log)"',
}


@pytest.mark.parametrize("host", [API, OTHER], ids=["bound", "tunnelled"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_works_with_no_flags(worker, registry, client, host):
    (result,) = worker.do(bash(f"cd $(mktemp -d) && SITE={host}:{registry.port} && {CLIENTS[client]}"))
    assert not result.is_error and said(result).strip() == "hello"


@pytest.mark.parametrize("client", ["curl", "git", "pip"])
def test_the_model_learns_which_rule_refused_a_client(worker, client):
    (result,) = worker.do(bash(f"cd $(mktemp -d) && SITE=denied.test && PIP_RETRIES=0 {CLIENTS[client]}"))
    assert result.is_error
    assert "denied.test is not among the hosts that this sandbox may reach (rule: networking.allowed" in said(result)


def test_a_server_in_the_sandbox_is_reached_directly_and_the_hosts_is_not(worker):
    with Site(tls=False) as site:
        assert "Failed to connect" in sh(worker, f"curl -sS {site.url('127.0.0.1')}")
        assert not site.seen
    own = "python3 -m http.server -b 127.0.0.1 8123 & curl -sI --retry 9 --retry-connrefused localhost:8123; kill $!"
    assert "SimpleHTTP" in sh(worker, own)


def test_a_flood_of_connections_leaves_the_sandbox_and_the_log_usable(hub):
    session = hub.session(environment=hub.environment(config=limited()))
    flood = (
        "import socket\n"
        "for n in range(300):\n"
        "    with socket.create_connection(('127.0.0.1', 3128)) as s:\n"
        "        s.sendall(b'CONNECT h%d.test:443 HTTP/1.0\\r\\n\\r\\n' % n); s.recv(1)\n"
        "held = [socket.create_connection(('127.0.0.1', 3128)) for _ in range(600)]\n"
        "print(held[-1].recv(12))"
    )
    flooded, after = session.do(bash(f'python3 -c "{flood}"'), bash("echo fine"))
    assert "HTTP/1.1 429" in said(flooded) and len(said(flooded)) < 1500 and said(after).startswith("fine")
    events = egress_events(session)
    assert len(events) <= 6 and all(len(event["decisions"]) <= 25 for event in events)
    assert sum(event["omitted"] + sum(one["count"] for one in event["decisions"]) for event in events) > 700


def test_decisions_are_logged_for_those_who_ask(hub):
    session = session_with_token(hub)
    with Site() as site:
        sh(session, f'curl -s -H "Authorization: $TOKEN" {site.url()}/private-path {site.url()}/2 https://denied.test')
    decisions = [one for event in egress_events(session) for one in event["decisions"]]
    assert [(one["verdict"], one["host"], one["secrets"], one["count"]) for one in decisions] == [
        ("allowed", API, ["TOKEN"], 2),
        ("denied", "denied.test", [], 1),
    ]
    assert "private-path" not in str(decisions) and not only(session.history(), "corral.egress")


def test_changes_reach_a_live_sandbox_at_its_next_call(hub):
    session = session_with_token(hub, hosts=[API])
    with Site() as site:
        ask = f'curl -sS -H "Authorization: $TOKEN$LATER" {site.url()} {site.url(OTHER)}'
        assert "Network request denied" in sh(session, ask)
        hub.beta.environments.update(session.get().environment_id, config=limited(API, OTHER))
        change = {"type": "environment_variable", "secret_value": "rotated"}
        hub.beta.vaults.credentials.update(session.credential.id, vault_id=session.vault.id, auth=change)
        variable(hub, session.vault, "LATER", "-and-added")
        assert "denied" not in sh(session, ask)
    assert [seen.headers["authorization"] for seen in site.seen][:2] == [VALUE, "rotated-and-added"]


def test_a_secret_bound_to_a_blocked_host_is_reported_once(hub):
    session = session_with_token(hub, hosts=[OTHER])
    variable(hub, session.vault, "FINE", hosts=["*.service.test"])
    assert [said(result) for result in session.do(bash("echo 1"), bash("echo 2"))] == ["1\n", "2\n"]
    (event,) = only(session.history(), "session.error")
    assert event.error.type == "credential_host_unreachable_error" and API in event.error.message
    assert (event.error.credential_id, event.error.vault_id) == (session.credential.id, session.vault.id)


def test_a_background_job_keeps_its_network_across_a_crash_with_no_brain_awake(tmp_path):
    with server(tmp_path) as hub, Site() as site:
        session = session_with_token(hub)
        poll = f'while true; do curl -s -H "Authorization: $TOKEN" {site.url()}; sleep 0.1; done > /dev/null &'
        session.turn(plan(bash(poll)))
        wait_for(lambda: site.seen)
        hub.crash()
        before = len(site.seen)
        hub.start()
        wait_for(lambda: len(site.seen) > before + 1)
        assert {seen.headers["authorization"] for seen in site.seen} == {VALUE}
        assert session.get().status == "idle"
