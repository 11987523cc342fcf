"""Slash commands. Most are a `corral` command with the session filled in, and so take that command's options."""

import difflib
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace

from corral.cli import directory, units
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.sessions import Session

_TYPED = re.compile(r"/([A-Za-z?-]*)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Slash:
    takes: str
    summary: str
    option: str | None = None
    """The option that plain words after the command are for."""


FORWARDED = {
    "diff": Slash("[N]", "Show what the agent has changed, now or as of a step.", "--at"),
    "apply": Slash("[--branch B]", "Merge the agent's changes into your directory."),
    "context": Slash("[N]", "Show what the model sees, or saw at a step.", "--at"),
    "compact": Slash("[WHAT TO KEEP]", "Replace the steps in view with a summary.", "--keep"),
    "clear": Slash("", "Take the conversation out of view. Files and pins stay."),
    "pin": Slash("[TEXT]", "Keep some text in view for good, or list the pins.", "--text"),
    "unpin": Slash("ID", "Lift a pin.", "--id"),
    "exclude": Slash("[N]", "Take a step out of view, or list the exclusions.", "--step"),
    "include": Slash("ID", "Lift an exclusion.", "--id"),
    "rewind": Slash("N", "Undo a step and all after it, with the files.", "--to"),
    "log": Slash("[TEXT]", "Show the numbered steps, or those that have some text.", "--grep"),
}
SETTINGS = {
    "model": Slash("MODEL", "Change the model: an id, ollama/NAME or local."),
    "budget": Slash("USD", "Raise the session's budget."),
    "allow": Slash("HOST...", "Let the sandbox reach more hosts."),
    "name": Slash("NAME", "Name the session."),
}


def parse(text: str, known: Collection[str]) -> tuple[str, str] | None:
    """The command's name and the rest. None for a message, such as one that starts with a path."""
    if not (typed := _TYPED.fullmatch(text.rstrip())):
        return None
    name = typed[1].lower().strip("?") or "help"
    meant = [name] if name in known else [each for each in known if each.startswith(name)]
    if len(meant) == 1:
        return meant[0], typed[2] or ""
    near = " or ".join(f"/{each}" for each in meant or difflib.get_close_matches(name, known, n=1))
    advice = f"Did you mean {near}?" if near else "/help lists the commands."
    raise Usage(f"There is no command /{name}. {advice} To send it as a message, put a space first.")


def setting(name: str, rest: str, session: Session) -> Launch:
    """The flags with which `corral run -r` would make the change."""
    flags = Launch(resume=session.id)
    match name:
        case _ if not rest:
            raise Usage(f"/{name} {SETTINGS[name].takes}: {SETTINGS[name].summary}")
        case "model":
            return replace(flags, model=rest)
        case "allow":
            return replace(flags, allow=rest.split())
        case "name":
            return replace(flags, name=rest)
    try:
        return replace(flags, budget=float(rest.removeprefix("$")))
    except ValueError:
        raise Usage("/budget takes an amount in dollars, such as 2.50.") from None


def reminder_to_apply(session: Session) -> str | None:
    if not (session.has_directory and (changed := directory.diff(session).files)):
        return None
    return f"The agent has changed {units.count(len(changed), 'file')} in its copy. See /diff, then /apply."


def command_line(name: str, slash: Slash, rest: str, session: Session) -> list[str]:
    if not rest and slash.takes[:1].isalpha():
        raise Usage(f"/{name} {slash.takes}: {slash.summary}")
    if slash.option and rest and not re.match(r"--?[a-z]", rest):
        return [name, session.id, f"{slash.option}={rest}"]
    try:
        arguments = shlex.split(rest)
    except ValueError as error:
        raise Usage(f"/{name}: {error}.") from None
    if name == "log" and {"-f", "--follow"} & set(arguments):
        raise Usage("/log cannot follow: new steps appear here as they happen.")
    return [name, session.id, *arguments]
