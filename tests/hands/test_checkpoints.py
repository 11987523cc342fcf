"""Checkpoints under a stand-in for the brain, which logs calls and results as the real one does."""

import asyncio
import shutil
from dataclasses import replace

import pytest

from corral.domain.binds import Bind
from corral.domain.errors import Invalid, TooLarge
from corral.domain.events import Opaque
from corral.domain.events.calls import CallBound, CallPlan, ToolResult, ToolUse
from corral.ports import Mounted
from corral.sandbox import snapshots
from corral.sandbox.snapshots import scanning
from corral.store import log, placements, references, sessions
from corral.store.append import announce

on_each_database = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


class Thread:
    def __init__(self, rig, session_id):
        self.rig, self.id = rig, session_id
        self.ids = rig.ids[0], session_id
        self.folder = rig.folder.with_name(session_id)

    @property
    def checkpoints(self):
        return self.rig.hands.checkpoints

    @property
    def scope(self):
        return replace(self.rig.scope, session_id=self.id)

    async def write(self, fn):
        return await self.rig.store.write(self.ids[0], fn)

    async def log(self, *events):
        """Returns the sequence number of the last."""

        def append(tx):
            announce(tx, self.id, events)
            return log.find(tx, self.id, events[-1].id).seq

        return await self.write(append)

    async def mark(self):
        return await self.log(Opaque(type="corral.mark"))

    async def sh(self, command):
        """One step. Its checkpoint has not begun when this returns."""
        self.rig.scope = self.scope
        tool, call = await self.rig.tool(), await self.rig.bind(command=command)
        plan = CallPlan(tool="bash", conduct=tool.conduct)
        use = ToolUse(id=call.id, name="bash", input=call.input, evaluated_permission="allow", private=plan)
        await self.log(use, CallBound(tool_use_id=call.id, binding=call.binding, epoch=1))
        outcome = await tool.run(replace(call, memo={}))
        self.result = ToolResult(tool_use_id=call.id)
        self.result_seq = await self.log(self.result)
        return "\n".join(block.text for block in outcome.content).strip()

    async def idle(self):
        if self.checkpoints.stops(self.scope):
            await self.checkpoints.check(self.scope, "end_turn")

    async def order(self, before_seq):
        """Returns the sequence number of the rewind, and what it cannot restore."""
        await self.checkpoints.save(*self.ids)
        seq = await self.mark()
        return seq, await self.write(lambda tx: self.checkpoints.rewind(tx, self.id, before_seq))

    async def rewind(self, before_seq):
        ordered = await self.order(before_seq)
        await self.checkpoints.restore(*self.ids)
        return ordered

    async def entries(self):
        return await self.write(lambda tx: log.after(tx, self.id, 0, 1000))

    async def saved(self):
        return [entry.event() for entry in await self.entries() if entry.type == "corral.checkpoint"]

    async def branch(self, before_seq=None, *, copy_log):
        await self.checkpoints.save(*self.ids)
        past = [entry.event() for entry in await self.entries() if copy_log and entry.seq < (before_seq or 2**60)]

        def create(tx):
            new = sessions.create(tx, sessions.get(tx, self.id).setup)
            announce(tx, new.id, past)
            self.checkpoints.inherit(tx, self.id, new.id, before_seq)
            return new.id

        return Thread(self.rig, await self.write(create))


class Clone:
    name = "clone"

    async def prepare(self, scope, folder):
        if not (upload := folder / "upload.csv").exists():
            upload.write_text("1,2")
            (folder.parent.parent / "workspace" / "README").write_text("cloned")
        return Mounted([Bind(upload, "/workspace/upload.csv"), Bind(folder, "/workspace/skill")])


@pytest.fixture
def thread(rig):
    return Thread(rig, rig.ids[1])


@on_each_database
async def test_a_rewind_brings_back_the_files_and_can_be_undone(thread):
    await thread.sh("echo one > a; echo safe > b; echo home > ~/h; echo out > /mnt/session/outputs/o")
    cut = await thread.mark()
    await thread.sh("echo wrong > a; rm b ~/h /mnt/session/outputs/o; mkdir c; sleep 300 &")
    rewound, inexact = await thread.rewind(cut)
    assert inexact == []
    assert not await thread.rig.placements()
    everything = "echo $(cat a b ~/h /mnt/session/outputs/o 2>/dev/null) *; echo mine >> a"
    assert await thread.sh(everything) == "one safe home out a b"
    await thread.rewind(rewound)
    assert await thread.sh(everything) == "wrong a c"


async def test_covers_names_the_result_even_when_the_log_has_moved_on(thread):
    await thread.sh("touch a")
    await thread.mark()
    await thread.idle()
    (event,) = await thread.saved()
    assert (event.covers, event.changes) == (thread.result_seq, 1)


async def test_a_step_that_changes_nothing_leaves_nothing(thread):
    assert not thread.checkpoints.stops(thread.scope)
    await thread.checkpoints.save(*thread.ids)
    assert not thread.folder.exists()
    await thread.sh("echo a > a")
    assert "end_turn" in thread.checkpoints.stops(thread.scope)
    for command in ("cat a", "ls", "touch /tmp/elsewhere"):
        await thread.sh(command)
    await thread.idle()
    assert not thread.checkpoints.stops(thread.scope)
    assert len(await thread.saved()) == len(list(thread.rig.data.glob("blobs/*/*/*"))) == 1


async def test_the_next_write_waits_for_the_checkpoint(thread, monkeypatch):
    take = snapshots.take

    async def slowly(*arguments):
        await asyncio.sleep(0.2)
        return await take(*arguments)

    await thread.sh("echo first > a")
    monkeypatch.setattr(snapshots, "take", slowly)
    cut = await thread.mark()
    await thread.sh("echo second > a")
    await thread.rewind(cut)
    assert await thread.sh("cat a") == "first"


async def test_a_crash_before_the_checkpoint_is_made_up_for(thread):
    await thread.sh("echo kept > a")
    await thread.rig.crash()
    assert not await thread.saved()
    await thread.mark()
    await thread.idle()
    assert [event.covers for event in await thread.saved()] == [thread.result_seq]


@pytest.mark.parametrize("crash", [False, True])
async def test_no_call_runs_between_an_order_and_its_restore(thread, crash):
    await thread.sh("echo right > a")
    cut = await thread.mark()
    await thread.sh("echo wrong > a")
    await thread.order(cut)
    if crash:
        await thread.rig.crash()
    await thread.checkpoints.save(*thread.ids)
    assert "right" in (await thread.rig.do("read", file_path="a")).content[0].text


async def test_a_restore_that_was_cut_short_is_done_again(thread, monkeypatch):
    await thread.sh("echo right > a")
    cut = await thread.mark()
    await thread.sh("echo wrong > a")
    await thread.order(cut)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(snapshots.restoring._Restoration, "fill", lambda *_: 1 / 0)
        await thread.checkpoints.restore(*thread.ids)
    await thread.rig.crash()
    await thread.checkpoints.save(*thread.ids)
    assert await thread.sh("cat a") == "right"


async def test_what_a_background_job_wrote_is_saved_on_request(thread):
    await thread.sh("touch a")
    await thread.idle()
    (thread.folder / "workspace" / "late").write_text("late")
    rewound, _ = await thread.rewind(1)
    assert await thread.sh("echo files: $(ls)") == "files:"
    await thread.rewind(rewound)
    assert await thread.sh("cat late") == "late"


@on_each_database
@pytest.mark.parametrize("lost", ["", "workspace"])
async def test_a_lost_folder_is_restored_and_the_model_hears_which_writes_are_gone(thread, lost):
    await thread.sh("echo kept > a")
    await thread.sh("echo doomed > b")
    doomed = thread.result.tool_use_id
    shutil.rmtree(thread.folder / lost)
    told = await thread.sh("echo $(cat *)")
    assert told.startswith("kept\n")
    assert f'bash "echo doomed > b" ({doomed})' in told and "echo kept" not in told
    assert await thread.sh("echo $(cat *)") == "kept"


async def test_a_folder_from_an_older_backup_is_brought_up_to_the_log(thread, tmp_path):
    await thread.sh("echo old > a")
    await thread.idle()
    await thread.rig.hands.stop(*thread.ids)
    shutil.copytree(thread.folder, tmp_path / "backup", symlinks=True, ignore=shutil.ignore_patterns("*.sock"))
    await thread.sh("echo new > a")
    await thread.idle()
    await thread.rig.hands.destroy(*thread.ids)
    (tmp_path / "backup").rename(thread.folder)
    await thread.rig.crash()
    assert await thread.sh("cat a") == "new"


async def test_a_scan_is_not_recorded_once_another_sandbox_has_the_session(thread, monkeypatch):
    take = snapshots.take

    async def overtaken(*arguments):
        taken = await take(*arguments)
        (row,) = await thread.rig.placements()
        await thread.write(lambda tx: placements.release(tx, thread.id, row.hand, row.incarnation))
        await thread.write(lambda tx: placements.claim(tx, replace(row, incarnation=row.incarnation + "x")))
        return taken

    await thread.sh("touch a")
    with monkeypatch.context() as patch, pytest.raises(Exception, match="sandbox was replaced"):
        patch.setattr(snapshots, "take", overtaken)
        await thread.idle()
    assert not await thread.saved()


async def test_a_rewind_lists_what_it_cannot_restore(thread):
    await thread.sh("mkfifo pipe; touch a")
    cut = await thread.mark()
    await thread.sh("rm pipe a")
    assert (await thread.rewind(cut))[1] == ["/workspace/pipe"]
    assert await thread.sh("ls") == "a"


async def test_too_many_files_are_reported_and_stop_no_call(thread, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_ENTRIES", 5)
    await thread.sh("touch {1..9}")
    with pytest.raises(TooLarge, match="at most 5 files"):
        await thread.idle()
    cut = await thread.mark()
    await thread.sh("rm {3..9}")
    await thread.idle()
    failed, saved = await thread.saved()
    assert "at most 5 files" in failed.error and not saved.error
    assert "/workspace" in (await thread.rewind(cut))[1]


async def test_a_clone_is_the_start_and_a_mount_is_no_part_of_it(thread):
    thread.rig.serve([Clone()])
    assert await thread.sh("echo $(ls); echo more >> README") == "README skill upload.csv"
    await thread.sh("mkdir -p .git __pycache__ src; touch .git/HEAD __pycache__/a.pyc ~/.history src/a.py")
    assert await thread.checkpoints.changed(*thread.ids) == ["/workspace/README", "/workspace/src/a.py"]
    await thread.rewind(1)
    assert await thread.sh("echo $(ls) $(cat README upload.csv)") == "README skill upload.csv cloned1,2"
    files = await thread.checkpoints.snapshot(thread.ids[0], await thread.checkpoints.at(*thread.ids, None))
    assert list(files.entries) == ["/workspace/README"]


async def test_changes_between_two_events(thread):
    await thread.sh("touch a b c d")
    first = thread.result.id
    await thread.sh("echo 1 > a; rm b; chmod +x c; touch -d 2001-01-01 d")
    second = thread.result.id
    await thread.sh("touch e")
    changed = thread.checkpoints.changed
    assert await changed(*thread.ids, since=first, until=second) == [f"/workspace/{name}" for name in "abc"]
    assert await changed(*thread.ids, since=second) == ["/workspace/e"]
    with pytest.raises(Invalid, match="no event 'sevt_unknown'"):
        await changed(*thread.ids, since="sevt_unknown")


@on_each_database
@pytest.mark.parametrize("copy_log", [True, False], ids=["fork", "handoff"])
async def test_a_new_session_inherits_files_that_outlive_their_source(thread, copy_log):
    await thread.sh("echo first > a")
    await thread.sh("echo second > b")
    cut = await thread.mark()
    await thread.sh("echo future > c")
    child = await thread.branch(cut, copy_log=copy_log)
    assert not child.folder.exists()

    await thread.write(lambda tx: (sessions.remove(tx, thread.id), references.drop(tx, thread.id)))
    await thread.rig.hands.destroy(*thread.ids)
    in_use = await thread.write(references.in_use)
    assert len(await thread.rig.hands._node.blobs.collect(thread.ids[0], in_use, 2**40)) == 1

    assert await child.sh("echo $(cat *); touch own") == "first second"
    inherited = ["/workspace/a", "/workspace/b"] if copy_log else []
    assert await child.checkpoints.changed(*child.ids) == [*inherited, "/workspace/own"]
    await child.rig.hands.destroy(*child.ids)


async def test_a_fork_can_go_back_into_the_past_that_it_shares(thread):
    await thread.sh("echo first > a")
    first, cut = thread.result.id, await thread.mark()
    await thread.sh("echo second > a")
    child = await thread.branch(copy_log=True)
    assert await child.checkpoints.changed(*child.ids, since=first) == ["/workspace/a"]
    await child.rewind(cut)
    assert (await child.sh("cat a"), await thread.sh("cat a")) == ("first", "second")
    await child.rig.hands.destroy(*child.ids)
