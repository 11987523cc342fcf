"""What a node may ask. A request is checked whole before any of it is done, so that none can bring the guest down."""

import json
from typing import Any

Message = dict[str, Any]

_LONGEST_NAME = 200
_MOST_SECONDS = 10**9


def parse(frame: bytearray) -> Message | None:
    """None if it is malformed."""
    try:
        request: Message = json.loads(frame)
        json.dumps(request, ensure_ascii=False).encode()  # Half of a surrogate pair could not be written to a shell.
    except (ValueError, RecursionError):
        return None
    return request if _is_known(request) else None


def _is_known(request: Any) -> bool:
    match request:
        case {"ref": int(), "op": "hello" | "stop"} | {"ref": int(), "op": "collect", "call": str()}:
            return True
        case {"ref": int(), "op": "execute", "command": str()}:
            return _has_timeout(request)
        case {"ref": int(), "op": "cancel"}:
            return _has_caller(request)
        case {"ref": int(), "op": "run", "journalled": bool(), "acknowledge": str() | None}:
            return _has_caller(request) and _has_timeout(request) and _has_tool(request)
    return False


def _has_caller(request: Message) -> bool:
    match request:
        case {"call": str(call), "thread": str(), "epoch": int()}:
            return call.isprintable() and len(call) <= _LONGEST_NAME  # A shell gets it as one line.
    return False


def _has_timeout(request: Message) -> bool:
    return isinstance(seconds := request.get("seconds"), int | float) and abs(seconds) <= _MOST_SECONDS


def _has_tool(request: Message) -> bool:
    """A file tool runs in a process of its own, where no input can do harm."""
    match request:
        case {"tool": "bash", "input": dict(given), "directory": str() | None, "expects_shell": bool()}:
            return isinstance(given.get("command") or "", str) and isinstance(request.get("variables", {}), dict)
        case {"tool": "read" | "write" | "edit" | "glob" | "grep", "input": dict(), "directory": str() | None}:
            return True
    return False
