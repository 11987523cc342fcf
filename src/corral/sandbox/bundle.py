"""The guest as one file, with the arguments and environment that start it on any back end."""

import hashlib
import io
import marshal
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from corral.domain import json
from corral.egress import clients
from corral.sandbox.backend import Spec
from corral.sandbox.guest.config import Caps, Config, Door

# Read once, so that an upgrade on disk cannot give a running server a guest that it does not understand.
_SOURCES = {f"guest/{path.name}": path.read_bytes() for path in sorted(Path(__file__).with_name("guest").glob("*.py"))}
_SOURCES["__main__.py"] = b"""import sys
if sys.version_info < (3, 11):
    sys.exit("python3 is version %d.%d." % sys.version_info[:2])
if sys.argv[1] == "ferry":
    from guest.ferry import main
else:
    from guest.server import main
main()
"""
_UNCHECKED_PYC = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)

VERSION = hashlib.sha256(b"".join(_SOURCES.values())).hexdigest()[:16]

_UNATTENDED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",  # What a script printed is not lost when it times out.
}


@cache
def archive() -> bytes:
    """A Python of another version passes over the compiled files and takes the sources."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, source in _SOURCES.items():
            bundle.writestr(name, source)
            bundle.writestr(f"{name}c", _UNCHECKED_PYC + marshal.dumps(compile(source, name, "exec")))
    return buffer.getvalue()


def environment(spec: Spec, trees: Mapping[str, str], inherited: Mapping[str, str], sockets: str) -> dict[str, str]:
    """Nothing comes from the server's own environment, which holds its keys."""
    home = trees["home"]
    variables = {**inherited, **_UNATTENDED, "HOME": home, "TMPDIR": trees["tmp"]}
    if spec.folder.sockets.exists():
        variables["CORRAL_SOCKETS"] = sockets
    for name, value in spec.environment.items():
        variables[name] = value if isinstance(value, str) else ":".join(filter(None, (*value, variables.get(name))))
    return variables | {"PATH": f"{home}/.local/bin:{variables['PATH']}"}


def command(
    spec: Spec,
    trees: Mapping[str, str],
    *,
    python: str,
    path: str,
    scratch: str,
    listener: int | Door,
    caps: Caps | None,
) -> list[str]:
    config = Config(
        incarnation=spec.incarnation,
        version=VERSION,
        listener=listener,
        workspace=trees["workspace"],
        scratch=scratch,
        saved_output=f"{trees['tmp']}/corral-output",
        output_bytes=spec.limits.output_mb << 20,
        writable=[*trees.values(), *(bind.target for bind in spec.binds if not bind.read_only)],
        orphan_seconds=spec.orphan_seconds,
        caps=caps,
        bridge=(clients.PORT, clients.SOCKET) if spec.way_out else None,
    )
    return [python, "-I", "-S", "-X", "utf8", path, json.text(config)]
