"""How a command ends when it does not succeed."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from corral.cli.text import plain
from corral.domain.errors import CapReached, CorralError


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    NEEDS_INPUT = 3
    OUT_OF_BUDGET = 4
    INTERRUPTED = 130


class Usage(CorralError):
    """The command line, or a file that it names, is wrong. Nothing was started."""

    kind = "usage_error"


_EXIT_CODES: dict[type[CorralError], ExitCode] = {Usage: ExitCode.USAGE, CapReached: ExitCode.OUT_OF_BUDGET}


@contextmanager
def reporting_failures(*, as_json: bool) -> Iterator[None]:
    try:
        yield
    except (CorralError, OSError) as cause:
        error = cause if isinstance(cause, CorralError) else CorralError(str(cause))
        print(f"corral: {plain(error.message)}", file=sys.stderr)
        if as_json:
            print(json.dumps({"type": "error", "error": {"type": error.kind, "message": error.message}}))
        sys.exit(_EXIT_CODES.get(type(error), ExitCode.FAILED))
