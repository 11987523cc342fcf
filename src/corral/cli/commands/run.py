import os
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.option_groups import grouped
from corral.cli.options import Detach, Json
from corral.cli.orders import Settings, Trust
from corral.cli.resources import files
from corral.cli.sessions import Session
from corral.cli.watching.outcome import Outcome, leave_running
from corral.cli.watching.watch import Watch

_MAX_STDIN_BYTES = 4 * 2**20  # About a million tokens.


@grouped
def run(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="PROMPT", help="The task. With `-`, or with none, stdin is read.")
    ] = None,
    order_path: Annotated[
        Path | None, typer.Option("--order", "-f", metavar="ORDER", help="A work order, in place of a prompt.")
    ] = None,
    *,
    flags: Launch,
    out: Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where to save the agent's outputs.")] = None,
    verify: Annotated[
        list[str] | None, typer.Option("--verify", metavar="CMD", help="A check that has to pass. Repeatable.")
    ] = None,
    settings: Settings = None,
    trust: Trust = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what the model would get, and call no model.")
    ] = False,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Progress goes to stderr and the answer to stdout. Ctrl-C interrupts the agent, and a second one detaches."""
    flags.check()
    if out and detach:
        raise Usage("--out saves the outputs when the agent stops, so it cannot go with --detach.")
    if out:
        files.check_out(out)
    if order_path and words:
        raise Usage("Give a prompt or -f ORDER, not both. `--set KEY=VALUE` changes an order's inputs.")
    if order_path or verify or settings or dry_run:
        from corral.cli.orders import file, rehearsal, running  # Their validation is slow to import.

        if order_path:
            order = file.read(order_path, settings or (), verify or ())
        else:
            order = file.of_prompt(_task(words or ["-"]), settings or (), verify or ())
        if dry_run:
            rehearsal.show(order, flags, as_json=as_json)
            return
        session = running.start(order, running.checked(order, flags, trusted=trust))
        if detach:
            leave_running(session, as_json=as_json)
        outcome = running.watch(session)
    elif flags.continues and flags.budget is not None and not words and not _has_piped_prompt(flags):
        session = flags.session(may_wait=False)  # Raising the budget is enough to set the agent going again.
        if detach:
            leave_running(session, as_json=as_json)
        outcome = Watch(session).attach()
    else:
        task = _task(words or ["-"])
        outcome = _send(flags.session(task, may_wait=False), task, detach=detach, as_json=as_json)
    files.with_outputs(outcome, out).exit(as_json=as_json)


def _send(session: Session, task: str, *, detach: bool, as_json: bool) -> Outcome:
    message = sessions.message(task)
    if detach:
        leave_running(session, message, as_json=as_json)
    watch = Watch(session)
    if session.is_running:
        watch.catch_up(show=False)
    return watch.follow(message)


def _task(words: list[str]) -> str:
    parts = [" ".join(word for word in words if word != "-")]
    if "-" in words:
        if sys.stdin.isatty() and words == ["-"]:
            raise Usage('Give a prompt, as in `corral run "Count the primes below 1000"`.')
        piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
        if len(piped) > _MAX_STDIN_BYTES:
            raise Usage("A prompt from stdin may have at most 4 MiB.")
        parts.insert(0 if words[0] == "-" else 1, piped.decode("utf-8-sig", "replace").rstrip())
    elif _is_piped():
        # Reading it unasked would hang under a parent that keeps it open, and drain a `while read` loop.
        output.note("stdin is not read. To add it to the prompt, put `-` after the prompt.")
    if not (task := "\n\n".join(part for part in parts if part.strip())):
        raise Usage("The prompt is empty.")
    return task


def _has_piped_prompt(flags: Launch) -> bool:
    """A session that its budget has paused needs none, so it never waits for stdin."""
    return _is_piped() and sessions.find(connect(starts_work=True), flags.resume).status != "out_of_budget"


def _is_piped() -> bool:
    return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG)
