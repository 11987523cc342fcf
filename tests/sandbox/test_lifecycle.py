import asyncio
import os
import signal
import subprocess
import sys

import pytest
from pydantic import ValidationError

from corral.sandbox import diagnose, lifecycle, remedies
from corral.sandbox.backend import Process, Spec
from corral.sandbox.births import is_alive
from corral.sandbox.bubblewrap import Bubblewrap
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits, SandboxSettings
from tests.support.sandboxes import Sleeper, eventually

DIES_BEFORE_THE_COMMIT = """
import asyncio, os, pathlib, sys
from corral.sandbox import backend, bubblewrap, folder, lifecycle, settings

async def record(process):
    print(process.pid, process.started, flush=True)
    os._exit(0)

spec = backend.Spec("one", folder.Folder(pathlib.Path(sys.argv[1])), settings.Limits())
asyncio.run(lifecycle.start(bubblewrap.Bubblewrap(), spec, record))
"""


AS_AN_ORDINARY_USER = """
import os
from corral.sandbox import diagnose, settings

if os.geteuid() == 0:
    diagnose(settings.SandboxSettings())  # Imports all that is needed, while this Python's files can be read.
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
print(diagnose(settings.SandboxSettings())[0])
"""


def test_an_ordinary_user_can_run_a_sandbox():
    argv = [sys.executable, "-c", AS_AN_ORDINARY_USER]
    assert "ok=True" in subprocess.check_output(argv, text=True, env=os.environ | {"TMPDIR": "/tmp"})


async def test_a_server_that_dies_before_recording_a_sandbox_leaves_none(tmp_path):
    pid, started = subprocess.check_output([sys.executable, "-c", DIES_BEFORE_THE_COMMIT, tmp_path], text=True).split()
    await eventually(lambda: not is_alive(Process(int(pid), started)))
    assert await lifecycle.attach(Bubblewrap(), Folder(tmp_path), "one", Process(int(pid), started)) is None


async def test_a_failed_record_ends_the_sandbox(tmp_path):
    held = []

    async def record(process):
        held.append(process)
        raise LookupError

    with pytest.raises(LookupError):
        await lifecycle.start(Bubblewrap(), Spec("one", Folder(tmp_path), Limits()), record)
    assert not is_alive(held[0])


async def test_only_the_named_incarnation_is_attached(box):
    backend, process = box.sandbox.backend, box.sandbox.process
    assert await lifecycle.attach(backend, box.folder, "another", process) is None
    again = await lifecycle.attach(backend, box.folder, box.sandbox.incarnation, process)
    assert not again.outdated
    again.guest.close("is not needed")


async def test_a_guest_exits_only_once_it_has_no_node(start):
    box, sleeper = await start(orphan_seconds=0.5), Sleeper()
    await box.sh(f"{sleeper.command} & sleep 0.7")
    box.guest.close("was left")
    await sleeper.ended()
    await eventually(lambda: not is_alive(box.sandbox.process))


async def test_a_frozen_sandbox_is_killed_with_its_daemons(box):
    sleeper = Sleeper()
    await box.sh(f"setsid nohup {sleeper.command} &")
    await sleeper.started()
    os.killpg(box.sandbox.process.pid, signal.SIGSTOP)
    await box.sandbox.backend.end(box.sandbox.process, 0)
    await sleeper.ended()
    assert not is_alive(box.sandbox.process)


async def test_a_reused_pid_is_left_alone(box):
    await box.sandbox.backend.end(Process(box.sandbox.process.pid, "some other time"), 0)
    assert await box.sh("echo alive") == "alive"


async def test_removing_a_folder_follows_no_link_and_minds_no_mode_or_depth(box, tmp_path):
    (kept := tmp_path / "kept").mkdir(mode=0o500)
    deep = "import os\nfor _ in range(1100): os.mkdir('deep'); os.chdir('deep')"
    await box.sh(f'ln -s {kept} link; python3 -c "{deep}"; chmod 0 deep .')
    await box.sandbox.stop()
    box.folder.remove()
    assert not box.folder.root.exists() and kept.stat().st_mode & 0o777 == 0o500


def test_diagnosis_of_a_working_host():
    checks = {check.name: check for check in diagnose(SandboxSettings(limits={"memory_mb": 512}))}
    assert checks["sandbox"].ok and "512 MB" in checks["memory limit"].detail
    assert diagnose(SandboxSettings(sandbox="unsafe-host"))[0].ok is None


async def test_diagnosis_gives_cause_and_remedy(tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    for name in ("chown", "chmod", "rm"):
        (programs / name).symlink_to(f"/bin/{name}")
    monkeypatch.setenv("PATH", str(programs))
    settings = SandboxSettings(containers={"engine": f"unix://{tmp_path}/absent.sock"})
    (check,) = await asyncio.to_thread(diagnose, settings)
    assert check.ok is False and "not installed" in check.detail and "apt install bubblewrap" in check.remedy
    assert "absent.sock" in check.detail and "Start Docker" in check.remedy

    (programs / "bwrap").symlink_to("/bin/ls")  # It runs, and fails with a message.
    (check,) = await asyncio.to_thread(diagnose, settings)
    assert check.ok is False and "--help" in check.detail and "unsafe-host" in check.remedy


@pytest.mark.parametrize(
    ("message", "setting", "remedy"),
    [
        (
            "bwrap: setting up uid map: Permission denied",
            "kernel/apparmor_restrict_unprivileged_userns=1",
            "apparmor.d",
        ),
        ("bwrap: No permissions to create new namespace", "kernel/unprivileged_userns_clone=0", "userns_clone=1"),
        ("bwrap: Creating new namespace failed", "kernel/unprivileged_userns_clone=1", "In a container"),
        ("bwrap: Unknown option --disable-userns", "kernel/other=1", "0.8 or later"),
    ],
)
def test_the_remedy_fits_the_host(tmp_path, message, setting, remedy):
    name, value = setting.split("=")
    (tmp_path / "kernel").mkdir()
    (tmp_path / name).write_text(f"{value}\n")
    assert remedy in remedies.for_failure(message, tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sandbox": "bubblewrap", "containers": {"runtime": "runsc"}}, "containers.runtime has no effect"),
        ({"containers": {"engine": "tcp://127.0.0.1:1"}}, "containers.engine"),
        ({"containers": {"image": "../info"}}, "must name a container image"),
        ({"limits": {"memory": 1}}, "limits.memory"),
        ({"limits": {"command_seconds": 9999}}, "must not exceed max_command_seconds"),
    ],
)
def test_settings_are_refused_by_name(settings, message):
    with pytest.raises(ValidationError, match=message):
        SandboxSettings(**settings)
