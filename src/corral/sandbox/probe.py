"""Finds out whether sandboxes work on this host, by running a command in one."""

import asyncio
import tempfile
from pathlib import Path

from corral.sandbox.backend import Backend, Check, Spec
from corral.sandbox.errors import CannotStart, Lost, NotPulled
from corral.sandbox.folder import Folder
from corral.sandbox.lifecycle import choose_backend, start
from corral.sandbox.protocol import Run
from corral.sandbox.settings import Limits, SandboxSettings

_EXPECTED_PROGRAMS = "python3 git curl unzip"
_FIND_MISSING = Run(
    call="probe",
    thread="probe",
    epoch=0,
    tool="bash",
    input={"command": f"echo missing: $(for name in {_EXPECTED_PROGRAMS}; do hash $name 2>&- || echo $name; done)"},
    seconds=30,
    journalled=False,
    acknowledge=None,
    directory=None,
    expects_shell=False,
)


def diagnose(settings: SandboxSettings) -> list[Check]:
    """For `corral doctor`. It runs an event loop of its own, and pulls no image."""
    with tempfile.TemporaryDirectory(prefix="corral-") as scratch:
        return asyncio.run(probe(choose_backend(settings), settings.limits, Folder(Path(scratch, "probe")), pull=False))


async def probe(backend: Backend, limits: Limits, folder: Folder, *, pull: bool = True) -> list[Check]:
    """The first check says whether a sandbox runs at all. The folder is removed afterwards."""
    try:
        if pull:
            await backend.prepare("")
        # No placement records this sandbox, so it must not outlive a crash for long.
        sandbox = await start(backend, Spec("probe", folder, limits, orphan_seconds=1))
        try:
            result = await sandbox.guest.run(_FIND_MISSING)
        finally:
            await sandbox.stop()
    except NotPulled as error:
        return [Check("sandbox", None, error.cause, error.remedy)]
    except CannotStart as error:
        return [Check("sandbox", False, error.cause, error.remedy)]
    except Lost:
        return [Check("sandbox", False, *backend.explain(folder, sandbox.process))]
    finally:
        await asyncio.to_thread(folder.remove)
    if result.is_error:
        return [Check("sandbox", False, f"A command failed in it: {result.text}", "Check that bash is installed.")]

    works, *held = await backend.checks(limits)
    programs = Check("sandbox programs", True, f"Agents have {', '.join(_EXPECTED_PROGRAMS.split())}.")
    if missing := result.text.split()[1:]:
        remedy = "Install them with the host's package manager: a sandbox has the host's /usr."
        if backend.name == "docker":
            remedy = "Add them to the image."
        programs = Check("sandbox programs", None, f"Agents will miss {', '.join(missing)}.", remedy)
    return [works, programs, *held]
