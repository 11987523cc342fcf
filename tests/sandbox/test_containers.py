"""What only containers do. Tests marked `on_both` cover what they share with bubblewrap."""

import asyncio
import base64
import hashlib
import json
import random
from pathlib import Path

import anthropic
import pytest

from corral.domain.binds import Bind
from corral.sandbox import diagnose, lifecycle
from corral.sandbox.backend import Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits, SandboxSettings
from corral.testing import plan
from tests.features.orders.support import Order
from tests.features.packages.support import errors, sh
from tests.support.origins import Origin
from tests.support.podman import IMAGE
from tests.support.registries import Mirror
from tests.support.sandboxes import Sleeper, eventually
from tests.support.server import Corral, bash, only, said, wait_for
from tests.support.sites import API, OTHER, Site, egress_config


@pytest.fixture
def back_end():
    return "docker"


@pytest.fixture(autouse=True)
def leaves_no_container(podman):
    yield
    wait_for(lambda: not podman.containers())


@pytest.fixture(scope="module")
def special(podman, tmp_path_factory):
    files = tmp_path_factory.mktemp("image")
    for folder in (files / "run", files / "data"):
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "left-over").write_bytes(bytes(10_000))
    instructions = "ENV FROM_THE_IMAGE=special", "VOLUME /data", "VOLUME /workspace"
    return podman.derive("localhost/special:1", *instructions, files=files)


def no_bubblewrap(folder):
    """A PATH on which bubblewrap is there, and fails."""
    (folder / "bwrap").symlink_to("/bin/false")
    return f"{folder}:/usr/bin:/bin"


def test_doctor_says_which_back_end_and_why(podman, tmp_path, monkeypatch):
    assert diagnose(SandboxSettings(containers=podman.settings))[0].detail.startswith("bubblewrap runs")
    monkeypatch.setenv("PATH", no_bubblewrap(tmp_path))
    works, programs, *limits = diagnose(SandboxSettings(containers=podman.settings | {"cpus": 1.5}))
    assert works.ok and "Podman" in works.detail and IMAGE in works.detail
    assert "because bubblewrap cannot run here: bubblewrap failed" in works.detail
    assert "unzip" in programs.detail and "image" in programs.remedy
    assert all(check.ok for check in limits) == podman.has_cgroups

    (absent,) = diagnose(SandboxSettings(containers=podman.settings | {"image": "localhost/absent"}))
    assert absent.ok is None and "docker pull localhost/absent" in absent.remedy
    (weaker,) = diagnose(SandboxSettings(containers=podman.settings | {"runtime": "runsc"}))
    assert weaker.ok is False and "this Podman service uses runc" in weaker.detail


async def test_an_abandoned_container_removes_itself_and_only_the_key_opens_its_guest(start, podman):
    box, sleeper = await start(orphan_seconds=0.2), Sleeper()
    knock = """import socket; s = socket.socket(socket.AF_UNIX); s.connect("\\0corral-guest"); s.send(b"0" * 32)"""
    assert await box.sh(f"{sleeper.command} & python3 -c '{knock}; print(s.recv(1))'") == "b''"
    box.guest.close("was left")
    await sleeper.ended()
    await eventually(lambda: not podman.containers())


async def test_a_container_that_a_dead_server_never_started_is_swept(podman):
    for labels in ({"corral.server": "1 another boot"}, {"owner": "someone else"}):
        podman.http.post("/containers/create", json={"Image": IMAGE, "Cmd": ["true"], "Labels": labels})
    await lifecycle.choose_backend(SandboxSettings(sandbox="docker", containers=podman.settings)).prepare("")
    (left,) = podman.containers()
    assert left["Labels"] == {"owner": "someone else"}
    podman.http.delete(f"/containers/{left['Id']}")


async def test_what_cannot_run_is_refused_by_name(start, podman, tmp_path):
    bare = podman.load("localhost/bare:1", [Path("/usr/bin/true")])
    with pytest.raises(CannotStart, match=r"could not start localhost/bare:1.*needs bash, and Python 3\.11"):
        await start(image=bare)
    with pytest.raises(CannotStart, match="does not support the mount of"):
        await start(binds=[Bind(tmp_path, "/mnt/a:b,c")])
    with pytest.raises(CannotStart, match="bubblewrap sandbox does not support an image"):
        await start(backend="bubblewrap", image=IMAGE)


async def test_an_images_volumes_take_no_disk_and_hide_none_of_the_sessions_files(start, podman, special):
    box = await start(image=special)
    await box.sh("head -c 10000 /dev/zero > /data/new || touch kept")
    assert (box.folder.tree("workspace") / "kept").exists()
    with pytest.raises(CannotStart, match="VOLUME at /workspace/out, which would hide files in /workspace"):
        await start("other", image=podman.derive("localhost/hiding:1", "VOLUME /workspace/out/"))


async def test_a_docker_context_that_is_not_a_local_socket_is_refused(tmp_path, monkeypatch):
    context = tmp_path / ".docker/contexts/meta" / hashlib.sha256(b"far").hexdigest() / "meta.json"
    context.parent.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONTEXT", "far")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    with Site(lambda http: http.reply(status=500), tls=False) as engine:
        context.write_text(json.dumps({"Endpoints": {"docker": {"Host": f"tcp://127.0.0.1:{engine.port}"}}}))
        with pytest.raises(CannotStart, match="current context is not on this machine"):
            await lifecycle.choose_backend(SandboxSettings(sandbox="docker")).prepare("")
        assert not engine.seen


async def test_only_allowed_images_are_pulled_and_callers_share_a_pull(podman, tmp_path):
    with Site(lambda http: http.reply(status=404), tls=False) as registry:
        name = f"127.0.0.1:{registry.port}/team"
        settings = SandboxSettings(sandbox="docker", containers=podman.settings | {"pull": [f"{name}/*"]})
        backend = lifecycle.choose_backend(settings)
        with pytest.raises(CannotStart, match=r"no image .*-b/tools.*containers\.pull"):
            await backend.prepare(f"{name}-b/tools")
        with pytest.raises(CannotStart, match="no image"):
            await backend.launch(Spec("one", Folder(tmp_path), Limits(), image=f"{name}/tools"))
        assert not registry.seen
        failures = await asyncio.gather(*(backend.prepare(f"{name}/tools") for _ in "ab"), return_exceptions=True)
        assert "could not be pulled" in str(failures[0]) and failures[0] is failures[1]


def test_a_call_with_its_proxy_and_secret_outlives_the_server(podman, tmp_path):
    large, sleeper = random.Random(1).randbytes(1 << 20), Sleeper()
    config = egress_config(tmp_path) + podman.config()
    with (
        Site(lambda http: http.reply(large)) as site,
        Corral(tmp_path, config, PATH=no_bubblewrap(tmp_path)) as corral,
    ):
        networking = {"type": "limited", "allowed_hosts": [API]}
        auth = {"type": "environment_variable", "secret_name": "TOKEN", "secret_value": "kept-outside"}
        vault = corral.beta.vaults.create(display_name="vault")
        corral.beta.vaults.credentials.create(vault.id, auth=auth | {"networking": networking})
        environment = corral.environment(config={"type": "cloud", "networking": networking})
        session = corral.session(environment=environment, vault_ids=[vault.id])
        fetch = f'curl -fsS -H "Authorization: $TOKEN" {site.url()} | tee got | sha256sum'
        wait = f"touch waiting; until [ -e go ] && curl -fsIo /dev/null {site.url()}; do sleep 0.05; done"
        session.send(
            plan(bash(f"echo $FROM_THE_IMAGE; {wait}; {fetch}"), bash(f"curl -fsS {site.url(OTHER)}"), "Done.")
        )
        (waiting,) = wait_for(lambda: corral.written("waiting"))
        corral.crash()
        waiting.with_name("go").touch()
        corral.start()
        fetched, denied = only(session.settle(), "agent.tool_result")
        assert said(fetched) == f"usual\n{hashlib.sha256(large).hexdigest()}  -\n"
        assert site.seen[-1].headers["authorization"] == "kept-outside"
        assert denied.is_error and OTHER in said(denied)
        assert corral.http.get(f"{session.path}/tree/content", params={"path": "/workspace/got"}).content == large

        session.send(plan(bash(sleeper.command), bash("ls got"), "Done."))
        wait_for(sleeper.pid)
        (container,) = podman.containers()
        podman.http.post(f"/containers/{container['Id']}/kill").raise_for_status()
        lost, after = only(session.settle(), "agent.tool_result")[-2:]
        assert lost.is_error and "unknown" in said(lost) and "got" in said(after)


def test_an_environments_image_serves_its_packages_checks_and_shells(podman, special, tmp_path):
    (tmp_path / "origin").mkdir()
    with Mirror(tmp_path) as mirror, Origin(tmp_path / "origin") as origin:
        mirror.add_wheel("leaf")
        config = mirror.config('managers = ["pip", "apt"]').replace(
            "[egress]", f'[egress]\ntrusted_ca = ["{origin.home}/ca.pem"]'
        )
        with mirror.corral(tmp_path, config + podman.config()) as corral:
            with pytest.raises(anthropic.BadRequestError, match="must name a container image"):
                corral.environment(config={"type": "cloud", "image": "../../info"})
            packages = {"pip": ["leaf"], "apt": ["jq"]}
            environment = corral.environment(config={"type": "cloud", "image": special, "packages": packages})
            assert environment.config.image == special

            check = 'test "$FROM_THE_IMAGE $(leaf) $(cat made)" = "special leaf 1.0 1"'
            order = Order(
                corral,
                environment_id=environment.id,
                resources=[{"type": "github_repository", "url": origin.repository("code")}],
                objective=plan(bash("cp code/version made; touch ~/.local/lib/own"), "Done."),
                verify=[check],
            )
            assert order.settled()["status"] == "verified", order.get()
            session = order.session
            assert not only(session.history(), "agent.tool_result")[0].is_error
            assert "Containers do not support apt packages" in errors(session)[0]

            with corral.http.stream("GET", f"{session.path}/shell") as response:
                frames = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
                keys = {"data": base64.b64encode(b"echo $FROM_THE_IMAGE; cat made").decode(), "end": True}
                corral.http.post(f"{session.path}/shell/{next(frames)['id']}/input", json=keys).raise_for_status()
                *output, ending = frames
            assert b"".join(base64.b64decode(frame["data"]) for frame in output) == b"special\n1\n"
            assert ending["code"] == 0

            absent = corral.environment(config={"type": "cloud", "image": "localhost/absent", "packages": packages})
            assert "has no image localhost/absent" in sh(corral.session(environment=absent), "true")

            plain = corral.beta.environments.update(
                environment.id, config={"type": "cloud", "image": "", "packages": {}}
            )
            assert "image" not in plain.to_dict()["config"]
            assert sh(corral.session(environment=plain), "echo ${FROM_THE_IMAGE-bubblewrap}") == "bubblewrap\n"
