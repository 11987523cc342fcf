"""The cache of local models. A model is ready when its folder has a link to a complete GGUF file."""

import fcntl
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from corral.domain.errors import Misconfigured
from corral.models.catalog import catalog

_EXTRA = ("xllamacpp", "gguf", "huggingface_hub")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+|(/\w[\w.-]*)+\.gguf)?", re.ASCII)


class Undownloadable(Misconfigured):
    """The hub is out of reach, or does not give this model out."""


def folder(name: str) -> Path:
    readable = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[-60:] or "default"
    return user_cache_path("corral") / "models" / f"{readable}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"


def ready(name: str) -> Path | None:
    link = folder(name) / "ready"
    return link.resolve() if link.is_file() else None


def require_extra() -> None:
    if missing := [module for module in _EXTRA if find_spec(module) is None]:
        raise Misconfigured(
            f"Local models need Corral's `local` extra ({', '.join(missing)} missing). "
            "In a checkout, run `bin/setup local`, or `pip install '.[local]'` for an installed Corral."
        )


def obtain(name: str) -> tuple[str, Path]:
    """The name of the model that `name` stands for, and its file. The empty name is the first choice to be had."""
    require_extra()
    *preferred, last = [name] if name else catalog().local.choices
    for position, choice in enumerate(preferred, 1):
        try:
            return choice, _obtain(choice)
        except Undownloadable as error:
            say(f"{error.message} Using {[*preferred, last][position]} instead, which is less able.")
    return last, _obtain(last)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _obtain(name: str) -> Path:
    try:
        given = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
        if given.is_file():
            return _adopt(name, given)
        if path := ready(name):
            return path
        if not _HUB_NAME.fullmatch(name):
            raise Misconfigured(f"{name} is neither a file nor a hub name such as OWNER/REPOSITORY.")
        from corral.models.local.hub import fetch

        with _alone(name):
            return ready(name) or _link(name, fetch(name, folder(name)))
    except OSError as error:
        raise Misconfigured(f"The local model {name} could not be prepared: {error}") from None


def _adopt(name: str, path: Path) -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise Misconfigured(f"{path} is not a GGUF file.")
    with _alone(name):
        return _link(name, path)


def _link(name: str, path: Path) -> Path:
    if ready(name) != (path := path.resolve()):
        link = folder(name) / "ready.new"
        link.unlink(missing_ok=True)
        link.symlink_to(path)
        link.replace(link.with_suffix(""))
    return path


@contextmanager
def _alone(name: str) -> Iterator[None]:
    """The system releases this lock when its holder dies, however that happens."""
    folder(name).mkdir(parents=True, exist_ok=True)
    with (folder(name) / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another process that is preparing {name}.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
