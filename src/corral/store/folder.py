"""The data folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corral.domain.errors import Misconfigured

_WAYS_ON = "Stop it, reach it with CORRAL_URL, or choose another data folder."


def prepare(data: Path) -> Path:
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Misconfigured(f"Cannot use {data} as the data folder: {error.strerror}.") from None
    return data.resolve()


@contextmanager
def locked(data: Path, ways_on: str = _WAYS_ON) -> Iterator[None]:
    """Keeps a second server out. The kernel drops the lock when this process dies."""
    try:
        file = (data / "server.lock").open("a")
    except OSError as error:
        raise Misconfigured(f"Cannot write to the data folder {data}: {error.strerror}.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Misconfigured(f"Another Corral server is using {data}. {ways_on}") from None
        yield
