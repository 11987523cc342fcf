"""Preparing a session's mounts for a start of its sandbox."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import structlog

from corral.domain.binds import Bind
from corral.domain.errors import CorralError
from corral.domain.events.session import Problem, RetryStatus, SessionError
from corral.domain.scope import Scope
from corral.hands.node import Node
from corral.ports import Mount, Mounted
from corral.sandbox import trees
from corral.sandbox.folder import Folder
from corral.store.append import announce

_log = structlog.get_logger()


async def prepare(node: Node, mounts: Sequence[Mount], scope: Scope, folder: Folder) -> Mounted:
    """All the mounts as one. Their problems are in the log by the time it returns."""
    folder.create()
    mounted = merged(await asyncio.gather(*(_prepare(mount, scope, folder) for mount in mounts)))
    if errors := [SessionError(error=problem) for problem in mounted.problems]:
        await node.store.write(scope.workspace_id, lambda tx: announce(tx, scope.session_id, errors))
    return replace(mounted, binds=[bind for bind in mounted.binds if not (bind.yields and _is_taken(folder, bind))])


def _is_taken(folder: Folder, bind: Bind) -> bool:
    try:
        with trees.entered(folder.root, PurePosixPath(bind.target).parts[1:]) as target, os.scandir(target) as inside:
            return any(inside)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


async def _prepare(mount: Mount, scope: Scope, folder: Folder) -> Mounted:
    try:
        (own := folder.mount(mount.name)).mkdir(parents=True, exist_ok=True)
        return await mount.prepare(scope, own)
    except CorralError as error:
        cause = error.message
    except Exception as error:
        _log.exception("mount not prepared", mount=mount.name, session_id=scope.session_id)
        cause = f"{type(error).__name__}. The server's log has the details."  # Its text could hold a secret.
    message = f"The session's {mount.name} could not be prepared: {cause}"
    return Mounted(problems=[Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="retrying"))])


def merged(mounts: Sequence[Mounted]) -> Mounted:
    """Where two set a variable, the later mount's value wins, and its folders are searched first."""
    environment: dict[str, str | tuple[str, ...]] = {}
    for mounted in mounts:
        for name, value in mounted.environment.items():
            match value, environment.get(name):
                case tuple(folders), tuple(earlier):
                    environment[name] = (*folders, *earlier)
                case tuple(folders), str(earlier):
                    environment[name] = ":".join((*folders, earlier))
                case _:
                    environment[name] = value
    binds = [bind for mounted in mounts for bind in mounted.binds]
    return Mounted(binds, environment, [problem for mounted in mounts for problem in mounted.problems])
