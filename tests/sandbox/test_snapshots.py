import asyncio
import multiprocessing
import os
import random
import socket
import stat
import subprocess
import tempfile
import time
import tracemalloc
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.blobs import Blobs
from corral.domain.errors import TooLarge
from corral.sandbox import snapshots
from corral.sandbox.folder import Folder
from corral.sandbox.snapshots import EMPTY, directories, manifest, scanning
from corral.sandbox.snapshots.snapshot import PIECE_BYTES

WORKSPACE = "wrkspc_test"


class Bench:
    """A folder to take snapshots of, and another to restore them to."""

    def __init__(self, home):
        self.home, self.blobs, self.latest = home, Blobs(home / "blobs"), EMPTY
        self.here, self.there, self.outside = home / "here", home / "there", home / "outside"
        for folder in (self.here, self.there, self.outside):
            folder.mkdir()
        (self.outside / "secret").write_text("not the sandbox's")

    async def take(self):
        self.latest = (await snapshots.take(self.blobs, WORKSPACE, {"/workspace": self.here}, self.latest)).snapshot
        return self.latest

    async def restore(self, snapshot, folder):
        """From what is stored, not from what is in memory."""
        loaded = await snapshots.load(self.blobs, WORKSPACE, snapshot.digest)
        await snapshots.restore(self.blobs, WORKSPACE, {"/workspace": folder}, loaded, self.latest)

    def stored(self):
        return b"".join(path.read_bytes() for path in self.home.glob("blobs/*/*/*"))


@contextmanager
def new_bench():
    home = Path(tempfile.mkdtemp())
    try:
        yield Bench(home)
    finally:
        Folder(home).remove()


@pytest.fixture
def bench():
    with new_bench() as made:
        yield made


def described(folder):
    """All that a snapshot promises to keep, found without its code."""
    found = {}
    for path in folder.iterdir():
        status = path.lstat()
        if path.is_symlink():
            found[path.name] = os.readlink(path)  # noqa: PTH115
        elif path.is_dir():
            found[path.name] = (stat.S_IMODE(status.st_mode), described(path))
        elif path.is_file():
            found[path.name] = (stat.S_IMODE(status.st_mode), status.st_mtime_ns, path.read_bytes())
    return found


ODD = [b".git", b"a", b"A", b"a b", b"-rf", b"new\nline", b"\xff\xfe", b"\\xff", b"...", b"x" * 255, "é".encode()]
names = st.sampled_from(ODD).map(os.fsdecode)
runs = st.tuples(st.sampled_from([b"\0", b"x", b"line\r\n"]), st.sampled_from([1, PIECE_BYTES]))
pieces = runs | st.tuples(st.binary(max_size=20), st.just(1))
# Root reads anything. Another user would list what it cannot read, which has a test of its own.
floor = 0 if os.geteuid() == 0 else 0o500
modes = st.sampled_from([0o644, 0o755, 0o600, 0o444, 0o555, 0]).map(lambda mode: mode | floor)
files = st.tuples(st.just("file"), modes, st.lists(pieces, max_size=3), st.integers(0, 2**60))
links = st.tuples(st.just("link"), names | st.sampled_from(["OUTSIDE", "OUTSIDE/secret", "..", "a/../nowhere"]))
specials = st.sampled_from([("fifo",), ("socket",)])
nodes = st.recursive(
    files | links | specials,
    lambda below: st.tuples(st.just("directory"), modes, st.dictionaries(names, below, max_size=4)),
    max_leaves=8,
)
trees = st.dictionaries(names, nodes, max_size=6)


def plant(tree, folder, outside):
    """Returns the paths of what no snapshot can hold."""
    skipped = []
    for name, node in tree.items():
        path = folder / name
        match node:
            case "file", mode, content, mtime:
                path.write_bytes(b"".join(run * times for run, times in content))
                os.utime(path, ns=(mtime, mtime))
                path.chmod(mode)
            case "link", target:
                path.symlink_to(target.replace("OUTSIDE", str(outside)))
            case "directory", mode, below:
                path.mkdir()
                skipped += [f"{name}/{each}" for each in plant(below, path, outside)]
                path.chmod(mode)
            case (kind,):
                os.mknod(path, 0o600 | (stat.S_IFIFO if kind == "fifo" else stat.S_IFSOCK))
                skipped.append(name)
    return skipped


@settings(max_examples=40)
@given(st.lists(trees, min_size=2, max_size=3))
def test_any_tree_restores_exactly_over_any_other(history):
    async def check(bench):
        taken, outside = [], described(bench.outside)
        for tree in history:
            Folder(bench.here).remove()
            bench.here.mkdir()
            skipped = plant(tree, bench.here, bench.outside)
            taken.append((await bench.take(), described(bench.here)))
            assert bench.latest.inexact() == sorted(f"/workspace/{path}" for path in skipped)
        for snapshot, expected in taken:
            for folder in (bench.here, bench.there):
                await bench.restore(snapshot, folder)
                assert described(folder) == expected
        assert described(bench.outside) == outside and b"not the sandbox's" not in bench.stored()

    with new_bench() as bench:
        asyncio.run(check(bench))


async def test_a_repository_inside_a_repository_still_works(bench):
    script = """
    git init -q . && git init -q inner && git init -q unborn && printf '* text eol=lf' > .gitattributes
    printf 'a\\r\\n' > inner/a && git -C inner add a && git -C inner -c user.name=n -c user.email=e commit -qm first
    """
    subprocess.run(["sh", "-ec", script], cwd=bench.here, check=True)
    await bench.restore(await bench.take(), bench.there)
    assert described(bench.there) == described(bench.here)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=bench.there / "inner") == b""


async def test_a_tree_deeper_than_any_path_or_stack_comes_and_goes(bench):
    def descend(folder, depth=1500):
        with chdir(folder):
            for _ in range(depth):
                Path("level").mkdir(exist_ok=folder == bench.there)
                os.chdir("level")
            with Path("bottom").open("a+") as file:
                file.write("!")
                file.seek(0)
                return file.read()

    descend(bench.here)
    open_before = len(list(Path("/proc/self/fd").iterdir()))
    await bench.restore(await bench.take(), bench.there)
    assert descend(bench.there) == "!!"
    await bench.restore(EMPTY, bench.there)
    assert not list(bench.there.iterdir())
    assert len(list(Path("/proc/self/fd").iterdir())) <= open_before


async def test_large_and_sparse_files_pass_through_a_little_at_a_time(bench):
    large, sparse, generator = bench.here / "large", bench.here / "sparse", random.Random(0)
    with large.open("wb") as file:
        file.writelines(generator.randbytes(2**20) for _ in range(64))
    with sparse.open("wb") as file:
        file.seek(2**39 + 5)
        file.write(b"middle")
        file.truncate(2**40 + 1)
    tracemalloc.start()
    try:
        await bench.restore(await bench.take(), bench.there)
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20
    finally:
        tracemalloc.stop()
    assert (bench.there / "large").read_bytes() == large.read_bytes()
    status = (bench.there / "sparse").stat()
    assert status.st_size == 2**40 + 1 and status.st_blocks * 512 < 2**20
    with (bench.there / "sparse").open("rb") as file:
        assert os.pread(file.fileno(), 8, 2**39 + 4) == b"\0middle\0"


async def test_storage_grows_with_the_change_and_not_with_the_tree(bench):
    for number in range(300):
        (bench.here / f"{number}.py").write_text(f"print({number})\n" * 50)
    (bench.here / "log").write_bytes(random.Random(0).randbytes(4 * PIECE_BYTES))
    await bench.take()
    assert len(list(bench.home.glob("blobs/*/*/*"))) == 2
    before = len(bench.stored())
    with (bench.here / "log").open("ab") as file:
        file.write(b"one more line")
    (bench.here / "7.py").rename(bench.here / "moved.py")
    await bench.take()
    assert len(bench.stored()) - before < 1000


async def test_a_long_history_stays_loadable(bench, monkeypatch):
    monkeypatch.setattr(manifest, "LONGEST_CHAIN", 3)
    taken = []
    for step in range(8):
        (bench.here / f"{step % 5}").write_text(str(step % 3))
        taken.append((await bench.take(), described(bench.here)))
    assert [snapshot.depth for snapshot, _ in taken] == [0, 1, 2, 0, 1, 2, 0, 1]
    for snapshot, expected in taken:
        await bench.restore(snapshot, bench.there)
        assert described(bench.there) == expected


async def test_an_edit_that_keeps_size_and_time_is_seen(bench):
    path = bench.here / "a"
    for wait in (0, 0.05):
        for content in ("one", "two"):
            path.write_text(content)
            os.utime(path, (1, 1))
            time.sleep(wait)
            await bench.restore(await bench.take(), bench.there)
            assert (bench.there / "a").read_text() == content


async def test_settled_files_are_neither_read_nor_written_again(bench, monkeypatch):
    (bench.here / "same").write_text("same")
    time.sleep(0.05)
    first, before = await bench.take(), (bench.here / "same").stat()
    monkeypatch.delattr(os, "pread")
    bench.latest = await snapshots.load(bench.blobs, WORKSPACE, first.digest)
    assert (await bench.take()).digest == first.digest
    await bench.restore(first, bench.here)
    assert (bench.here / "same").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize(("writes", "inexact"), [(1, []), (2, ["/workspace/busy"])])
async def test_a_file_that_changes_under_the_scan_is_read_again_then_listed(bench, monkeypatch, writes, inexact):
    busy, pread, remaining = bench.here / "busy", os.pread, list(range(writes))
    busy.write_text("start")

    def interfering(*arguments):
        if remaining:
            busy.write_text(busy.read_text() + str(remaining.pop()))
        return pread(*arguments)

    monkeypatch.setattr(os, "pread", interfering)
    assert (await bench.take()).inexact() == inexact
    await bench.restore(await bench.take(), bench.there)
    assert not bench.latest.inexact() and described(bench.there) == described(bench.here)


@pytest.mark.parametrize("swapped", ["folder", "folder/secret"])
async def test_what_becomes_a_link_during_the_scan_is_not_followed(bench, monkeypatch, swapped):
    (bench.here / "folder").mkdir()
    (bench.here / "folder" / "secret").write_text("own")
    walk = scanning._Scan._walk

    def walk_then_swap(scan):
        walk(scan)
        (bench.here / swapped).rename(bench.home / "gone")
        (bench.here / swapped).symlink_to(bench.outside / Path(swapped).relative_to("folder"))

    monkeypatch.setattr(directories, "_MOST_OPEN", 1)
    (bench.here / "a").touch()
    monkeypatch.setattr(scanning._Scan, "_walk", walk_then_swap)
    assert "/workspace/folder/secret" not in (await bench.take()).entries
    assert b"not the sandbox's" not in bench.stored()


async def test_a_live_socket_is_listed_and_a_set_user_id_bit_is_dropped(bench):
    (bench.here / "program").touch()
    (bench.here / "program").chmod(0o4755)
    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind(str(bench.here / "live"))
        await bench.restore(await bench.take(), bench.there)
    assert bench.latest.entries["/workspace/live"].flaw == "socket"
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in bench.there.iterdir()] == [("program", 0o755)]


async def test_paths_past_the_limit_are_refused(bench, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_PATH_CHARACTERS", 100)
    (bench.here / ("long" * 30)).touch()
    with pytest.raises(TooLarge, match="at most 100 characters"):
        await bench.take()


def _as_an_ordinary_user():
    async def check(bench):
        tree = {
            "locked": ("file", 0, [(b"locked", 1)], 1),
            "shut": ("directory", 0, {"inside": ("file", 0o644, [(b"inside", 1)], 1)}),
            "blind": ("directory", 0o444, {"inside": ("file", 0o644, [(b"inside", 1)], 1)}),
            "fixed": ("directory", 0o555, {"a": ("file", 0o444, [(b"a", 1)], 1)}),
        }
        plant(tree, bench.here, bench.outside)
        first = await bench.take()
        assert first.inexact() == [f"/workspace/{name}" for name in ("blind", "locked", "shut")]
        await bench.restore(first, bench.there)
        assert described(bench.there / "fixed") == described(bench.here / "fixed")

        plant({"later": tree["shut"]}, bench.here, bench.outside)
        (bench.here / "fixed" / "a").chmod(0o644)
        await bench.restore(first, bench.here)
        assert sorted(path.name for path in bench.here.iterdir()) == sorted(tree)
        assert described(bench.here / "fixed") == described(bench.there / "fixed")
        for name in ("locked", "shut"):
            (bench.here / name).chmod(0o700)
        assert (bench.here / "locked").read_text() + (bench.here / "shut" / "inside").read_text() == "lockedinside"

    asyncio.run(asyncio.to_thread(int))  # Imports what it needs while it can still read the interpreter's folder.
    if os.geteuid() == 0:
        os.setuid(65534)
    with new_bench() as bench:
        asyncio.run(check(bench))


def test_what_cannot_be_read_is_listed_and_left_alone():
    child = multiprocessing.get_context("fork").Process(target=_as_an_ordinary_user)
    child.start()
    child.join()
    assert child.exitcode == 0
