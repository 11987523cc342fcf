"""Running one of an order's commands."""

import time

from corral.domain.resources.orders import Check
from corral.hands.errands import Execute


async def timed(execute: Execute, command: str) -> Check:
    began = time.monotonic()
    # Otherwise only the last line of a script could fail it.
    ending = await execute(f"set -e; {command}" if "\n" in command.strip() else command)
    seconds = round(time.monotonic() - began, 3)
    return Check(command=command, exit_code=ending.code, output=ending.output, seconds=seconds)
