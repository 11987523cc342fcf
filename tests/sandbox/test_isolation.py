import os
import platform
import socket
import sys
from pathlib import Path

import pytest

from corral.domain.binds import Bind
from corral.sandbox import rootfs
from corral.sandbox.errors import CannotStart
from tests.support.sandboxes import Sleeper, on_both

CLONE = {"x86_64": 56, "aarch64": 220}[platform.machine()]


@on_both
async def test_only_the_promised_folders_are_writable(box):
    await box.sh("touch {/workspace,/tmp,/mnt/user,/mnt/session/outputs,/dev/shm,~}/made; python3 -V")
    writable = await box.sh("for d in / /usr /etc /dev /run /opt/corral /mnt; do [ -w $d ] && echo $d; done; echo -")
    is_rootless_container = await box.sh("id -u") == "0"
    assert writable.split() == (["/dev", "/run", "-"] if is_rootless_container else ["-"])


@on_both
async def test_nothing_of_the_server_or_its_other_sessions_shows(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "host-only-text")
    other, box = await start("other"), await start()
    await other.sh("echo host-only-text | tee canary > /tmp/canary")
    (tmp_path / "canary").write_text("host-only-text")
    seen = await box.bash(f"cat {tmp_path}/canary {other.workspace}/canary canary /tmp/canary /proc/*/environ; env")
    assert "HOME=/mnt/user" in seen.text and "host-only-text" not in seen.text
    assert await box.sh("ls /proc/self/fd | xargs") == "0 1 2 3"


async def test_a_data_folder_inside_a_shared_tree_is_hidden(start):
    assert any(Path("/usr/share").iterdir())
    box = await start(hidden=[Path("/usr/share")])
    assert await box.sh("ls -A /usr/share") == "(no output)"


@on_both
async def test_the_only_network_is_its_own_loopback(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "refused" in (await box.bash(f"(: < /dev/tcp/127.0.0.1/{server.getsockname()[1]})")).text
    script = "import socket as s; own = s.create_server(('localhost', 0)); s.create_connection(own.getsockname())"
    await box.sh(f'python3 -c "{script}"')


@on_both
async def test_commands_have_no_privilege_inside_or_out(start):
    users = []
    for name in ("one", "two"):
        box, sleeper = await start(name), Sleeper()
        await box.sh(f"{sleeper.command} &")
        users.append(Path(f"/proc/{await sleeper.started()}").stat().st_uid)
    assert 0 not in users and len(set(users)) == (2 if os.geteuid() == 0 else 1)
    status = (await box.sh("grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status")).split()
    assert status == ["CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]
    assert "not permitted" in (await box.bash("unshare --user true")).text
    clone = f"import ctypes; print(ctypes.CDLL(None).syscall({CLONE}, 0x10000011, 0, 0, 0, 0))"
    assert await box.sh(f"python3 -c '{clone}'") == "-1"  # With a new user namespace.


@on_both
async def test_the_guest_survives_a_careless_kill(box):
    await box.bash("kill -INT 1; kill 1; kill -9 1; kill -9 -1")
    assert await box.sh("echo alive") == "alive"
    assert "Permission denied" in (await box.bash("cat /proc/1/fd/0")).text


async def test_a_host_without_a_system_python_lends_the_servers_own(start, monkeypatch):
    monkeypatch.setattr(rootfs, "SYSTEM_PYTHON", Path("/usr/bin/no-such-python"))
    box = await start()
    assert await box.sh("/opt/corral/bin/python -c 'import ssl, sys; print(sys.version)'") == sys.version


async def test_a_private_data_folder_with_a_long_path_works(start, tmp_path):
    (tmp_path / "data").mkdir(mode=0o700)
    before = os.umask(0o077)
    try:
        box = await start("long name " * 20)
    finally:
        os.umask(before)
    assert await box.sh("touch f; whoami; stat -c %a f") == "agent\n644"
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700


@on_both
async def test_mounts_are_read_only_or_writable_as_asked(start, tmp_path):
    notes = tmp_path / "data/session/mounts/notes"
    notes.mkdir(parents=True)
    (upload := notes.parent / "a.csv").write_text("1,2")
    upload.chmod(0o600)
    odd = [Bind(upload, "/workspace/deep/a,b=c"), Bind(upload, "/workspace/deep/a:b")]
    box = await start(
        binds=[Bind(upload, "/mnt/session/uploads/a.csv"), Bind(notes, "/workspace/n", read_only=False), *odd]
    )
    assert await box.sh("cat deep/a,b=c deep/a:b; touch deep/own") == "1,21,2"
    assert "Read-only" in (await box.bash("echo 3 >> /mnt/session/uploads/a.csv")).text
    await box.sh("cp /mnt/session/uploads/a.csv n/copy; echo ,3 >> n/copy")
    assert (notes / "copy").read_text() == "1,2,3\n"


@on_both
async def test_a_link_left_in_a_mounts_way_is_not_followed(start, tmp_path):
    (skill := tmp_path / "skill").mkdir()
    (skill / "SKILL.md").write_text("how")
    first = await start()
    await first.sh("mkdir elsewhere; ln -s elsewhere skills")
    await first.sandbox.stop()
    box = await start(binds=[Bind(skill, "/workspace/skills/one")])
    assert await box.sh("ls elsewhere; cat skills/one/SKILL.md") == "how"


async def test_unsafe_host_works_in_the_sessions_folder_and_refuses_mounts(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "secret")
    box = await start("it's here", backend="unsafe-host")
    assert await box.sh("echo $PWD$PROVIDER_KEY") == str(box.workspace)
    with pytest.raises(CannotStart, match="does not support mounts"):
        await start(backend="unsafe-host", binds=[Bind(tmp_path, "/mnt/x")])
