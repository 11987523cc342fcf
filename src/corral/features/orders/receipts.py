"""The proof of how an order went. All of it comes from the log and the checkpoints."""

from corral.api.caller import Caller
from corral.blobs.packs import Unpacker
from corral.domain import clock
from corral.domain.resources.orders import Closing, FileChange, Receipt, WorkOrder
from corral.features.orders import rules
from corral.features.orders.files import Files
from corral.operations import orders
from corral.operations.orders import Progress
from corral.sandbox.snapshots import EMPTY, patches, shown
from corral.store import Tx, checkpoints, sessions

MOST_FILES = 200
PATCH_CHARACTERS = 2**20


def closing(tx: Tx, session_id: str) -> Closing:
    session, last = sessions.get(tx, session_id), checkpoints.latest(tx, session_id)
    agent = session.setup.agent
    return Closing(
        agent_id=agent.id,
        agent_name=agent.name,
        agent_version=agent.version,
        model=agent.model.id,
        spent=orders.spent(session),
        checkpoint=last.id if last else None,
    )


def summary(progress: Progress) -> WorkOrder:
    stored = progress.stored
    ending = None if progress.status == "running" else progress.ending
    return WorkOrder.model_construct(
        **dict(stored.order),
        id=stored.id,
        session_id=stored.session_id,
        status=progress.status,
        reason=ending.reason if ending else None,
        message=ending.message if ending else None,
        created_at=stored.created_at,
    )


async def receipt(who: Caller, progress: Progress) -> Receipt:
    stored, prepared = progress.stored, progress.prepared
    end = progress.ended.closing if progress.ended else await who.read(lambda tx: closing(tx, stored.session_id))
    count, diff = await _diff(who, progress, end.checkpoint)
    return Receipt(
        **dict(end) | {"spent": end.spent.since(stored.spent_before)},
        inputs=stored.order.inputs,
        sources=prepared.sources if prepared else [],
        setup=ran.setup if (ran := prepared or progress.halted) else [],
        attempts=progress.attempts,
        checks=progress.attempts[-1].checks if progress.attempts else [],
        files_changed=count,
        diff=diff,
        seconds=progress.seconds,
        ended_at=clock.to_datetime(progress.ended_at or progress.session.updated_at),
    )


async def _diff(who: Caller, progress: Progress, checkpoint_id: str | None) -> tuple[int, list[FileChange]]:
    files, unpacker = Files(who.core, who.workspace_id, progress.session.id), Unpacker(who.core.blobs, who.workspace_id)
    later = await files.saved(checkpoint_id) if checkpoint_id else EMPTY
    earlier = await files.baseline(progress, later)
    paths = await files.changes(earlier, later)
    changes, room = [], PATCH_CHARACTERS
    for path in paths[:MOST_FILES]:
        patch = (await patches.patch(path, earlier, later, unpacker))[0] if room > 0 else None
        room -= len(patch or "")
        change = "added" if path not in earlier.entries else "modified" if path in later.entries else "removed"
        changes.append(
            FileChange.model_validate({"path": shown(rules.relative(path)), "change": change, "patch": patch})
        )
    return len(paths), changes
