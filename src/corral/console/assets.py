"""The styles, scripts and images. Their address changes with their content, so browsers keep them for good."""

import hashlib
from pathlib import Path

from starlette.responses import Response

from corral.console import ROOT

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    path: path.read_bytes() for path in sorted(Path(__file__).with_name("static").iterdir()) if path.suffix in _TYPES
}

FOLDER = f"{ROOT}/static/{hashlib.sha256(b''.join(_FILES.values())).hexdigest()[:12]}"

_BY_ADDRESS = {f"{FOLDER}/{path.name}": path for path in _FILES}


def at(address: str) -> Response | None:
    if not (path := _BY_ADDRESS.get(address)):
        return None
    return Response(
        _FILES[path], headers={"cache-control": "max-age=31536000, immutable"}, media_type=_TYPES[path.suffix]
    )
