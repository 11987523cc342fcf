"""Asking the person at the terminal whether a call may run."""

import sys
import termios

from rich.console import Console
from rich.text import Text

from corral.cli.display import drawing
from corral.cli.reading.entries import Call
from corral.domain.json import JsonObject


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(console: Console, call: Call) -> JsonObject:
    """Raises EOFError when the person leaves it for later."""
    console.print(drawing.question(call), soft_wrap=True)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Keys that were pressed before the question are no answer to it.
    prompt = Text.assemble(("Allow? ", "bold"), ("y, n, or what to do instead: ", "dim"))
    while not (reply := console.input(prompt).strip()):
        pass
    console.print()
    return from_reply(call, reply)


def from_reply(call: Call, reply: str) -> JsonObject:
    if reply.lower() in ("y", "yes"):
        return allow(call)
    return deny(call, None if reply.lower() in ("n", "no") else reply)


def allow(call: Call) -> JsonObject:
    return {"type": "user.tool_confirmation", "tool_use_id": call.id, "result": "allow"}


def deny(call: Call, reason: str | None) -> JsonObject:
    return allow(call) | {"result": "deny"} | ({"deny_message": reason} if reason else {})
