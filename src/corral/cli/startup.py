"""Most of a server's start is imports. This takes out of them what serves no purpose."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lean_imports() -> Iterator[None]:
    """Imports make many objects and no garbage, so none is looked for, now or later.

    Rich is hidden meanwhile: structlog loads it if it can, for a kind of traceback that the server never prints.
    """
    hidden = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if hidden:
            del sys.modules["rich"]
