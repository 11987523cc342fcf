"""What a command line means when it does not start with a command."""

import difflib
import os
import re
import sys
from collections.abc import Collection

from corral.cli.failure import Usage

_OF_CORRAL_ITSELF = ("-h", "--help", "--version")
_SWITCHES_OF_RUN = ("--json", "-d", "--detach", "--dry-run", "--trust")
_SWITCHES = ("-c", "--continue", *_SWITCHES_OF_RUN)
_ONLY_OF_RUN = ("-", "-f", "--order", "--verify", "--set", "--out", *_SWITCHES_OF_RUN)


def with_command(arguments: list[str], commands: Collection[str]) -> list[str]:
    """On a terminal it is a conversation, and elsewhere one task."""
    if arguments and arguments[0] in (*commands, *_OF_CORRAL_ITSELF):
        return arguments
    if arguments[:1] == ["help"] and (len(arguments) == 1 or arguments[1] in commands):
        return [*arguments[1:], "--help"]
    _refuse_a_mistyped_command(arguments, commands)
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if on_terminal and not any(word.partition("=")[0] in _ONLY_OF_RUN for word in arguments):
        return ["chat", *arguments]
    return ["run", *arguments] if arguments else []


def _refuse_a_mistyped_command(arguments: list[str], commands: Collection[str]) -> None:
    """A bare word in first place is never a prompt. After options, it is one unless it looks like a command."""
    for before, word in zip([None, *arguments], arguments, strict=False):
        is_value = before and before.startswith("-") and "=" not in before and before not in _SWITCHES
        if word.startswith("-") or is_value:
            continue
        if not re.fullmatch(r"[\w-]+", word, re.ASCII):
            return
        near = difflib.get_close_matches(word.lower(), commands, n=1, cutoff=0.7 if before else 0.6)
        if word in commands:
            raise Usage(f"Options go after the command, as in `corral {word} {arguments[0]}`.")
        if near or not before:
            guess = f"Did you mean {near[0]!r}?" if near else "`corral --help` lists them."
            advice = "To send it as a prompt, quote all its words together, or put `chat` first."
            raise Usage(f"There is no command {word[:80]!r}. {guess}\n{advice}")
        return
