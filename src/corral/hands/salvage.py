"""A stopped guest's journal. A brain may not have logged the last results yet, so stopping must not lose them."""

from contextlib import suppress

from pydantic import ValidationError

from corral.domain.wire import Wire
from corral.sandbox.errors import Lost
from corral.sandbox.folder import Folder
from corral.sandbox.lifecycle import Sandbox
from corral.sandbox.protocol import Result

_MOST_RESULTS = 100  # A thread has about one.


class Salvage(Wire):
    incarnation: str
    results: dict[str, Result | None]
    """None for a call whose outcome is unknown. A call that is neither here nor in the log never started."""


async def gather(sandbox: Sandbox) -> Salvage | None:
    """No call may be sent to the sandbox once this has begun."""
    try:
        hello = await sandbox.guest.hello()
        results = {call: await sandbox.guest.collect(call) for call in hello.finished[-_MOST_RESULTS:]}
    except Lost:
        return None
    return Salvage(incarnation=sandbox.incarnation, results=dict.fromkeys(hello.running + hello.finished) | results)


def save(folder: Folder, salvage: Salvage) -> None:
    """Without the file, an outcome is only reported as unknown. So a full disk need not stop a shutdown."""
    with suppress(OSError):
        folder.results.write_bytes(salvage.model_dump_json().encode())


def load(folder: Folder, incarnation: str) -> Salvage | None:
    try:
        salvage = Salvage.model_validate_json(folder.results.read_bytes())
    except (OSError, ValidationError):
        return None
    return salvage if salvage.incarnation == incarnation else None
