"""The `corral` command. A new subcommand is a function under `commands/` and a line in `COMMANDS`."""

import gc
import io
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from corral import __version__
from corral.cli import bare
from corral.cli.failure import reporting_failures

# Only the command that is asked for is imported, so none slows down another, or `--help`.
COMMANDS = {
    "chat": ("chat:chat", "Talk with an agent. This is what `corral` alone does."),
    "run": ("run:run", "Do one task, to its end."),
    "plan": ("plan:plan", "Explore read-only, and write a work order."),
    "ls": ("ls:ls", "List sessions."),
    "log": ("log:log", "Show what happened in a session."),
    "diff": ("changes:diff", "Show what the agent has changed in its copy of the directory."),
    "apply": ("changes:apply", "Merge the agent's changes into your directory, or put them on a branch."),
    "shell": ("shell:shell", "Open a shell on a copy of a session's files, as of any step."),
    "attach": ("steer:attach", "Watch a session, as `run` does."),
    "approve": ("steer:approve", "Let the calls that wait for approval run."),
    "deny": ("steer:deny", "Refuse the calls that wait for approval."),
    "stop": ("steer:stop", "Interrupt a session's agent."),
    "rm": ("steer:rm", "Delete a session, with its log and its files."),
    "export": ("export:export", "Write a whole session as JSON Lines."),
    "context": ("context:context", "Show what the model sees, or saw at any step."),
    "compact": ("curate:compact", "Replace the steps in view with a summary."),
    "clear": ("curate:clear", "Take the conversation out of view."),
    "pin": ("curate:pin", "Keep some text in view for good, or list the pins."),
    "unpin": ("curate:unpin", "Lift a pin."),
    "exclude": ("curate:exclude", "Take a step or an event out of view, or list the exclusions."),
    "include": ("curate:include", "Lift an exclusion."),
    "rewind": ("rewind:rewind", "Undo steps, with what they did to the files."),
    "fork": ("branch:fork", "Copy a session, as it is or as of any step."),
    "handoff": ("branch:handoff", "Start a fresh session from what this one has learned."),
    "promote": ("promote:promote", "Draft a diff that puts a session's decisions into a document."),
    "skills": ("skills:skills", "Find procedures that recur, and draft skills."),
    "dream": ("dream:dream", "Tidy a memory store in the light of past sessions."),
    "eval": ("eval:evaluate", "Compare models and context policies, on work orders or on a replay."),
    "memory": ("memory:memory", "Show what agents have written to memory stores, and who changed what."),
    "schedule": ("schedule:schedule", "Run work orders on a cron."),
    "secrets": ("secrets:secrets", "Manage the secrets that agents may use without seeing them."),
    "acp": ("acp:acp", "Serve an editor through the Agent Client Protocol."),
    "console": ("console:console", "Open the web console, signed in."),
    "serve": ("serve:serve", "Run a server in the foreground."),
    "down": ("down:down", "Stop the background server."),
    "doctor": ("doctor:doctor", "Check the config, the model and the sandbox."),
    "backup": ("data:backup", "Write the database and the blobs to one file."),
    "restore": ("data:restore", "Make a new data folder from a backup."),
    "gc": ("data:gc", "Remove old and unused data."),
    "move": ("data:move", "Copy a data folder into PostgreSQL and S3."),
    "keys": ("keys:keys", "Manage API keys."),
    "usage": ("usage:usage", "Report tokens and cost by key, agent or model."),
}

# Imports make many objects and no garbage. At Python's own threshold, looking for it is a tenth of a server's start.
gc.set_threshold(50_000)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A model writes what it likes, whatever the terminal's encoding.
    with reporting_failures(as_json="--json" in sys.argv):
        arguments = bare.with_command(sys.argv[1:], COMMANDS)
    sys.exit(invoke(arguments))


def invoke(arguments: list[str]) -> int:
    """Runs a command, and returns its exit code."""
    try:
        with reporting_failures(as_json="--json" in arguments):
            _app(wanted=next(iter(arguments), None))(arguments, prog_name="corral")
    except SystemExit as end:
        return int(end.code or 0)
    return 0


def _app(wanted: str | None) -> typer.Typer:
    app = typer.Typer(
        callback=_corral,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, (target, summary) in COMMANDS.items():
        command = resolve_name(f"corral.cli.commands.{target}") if name == wanted else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary, no_args_is_help=True)
        else:
            app.command(name, help=f"{summary}\n\n{command.__doc__ or ''}")(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"corral {__version__}")
        raise typer.Exit


def _corral(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run AI agents in sandboxes, on your own machine and with any model.

    `corral`, `corral "PROMPT"` and `corral -c` open a conversation: see `corral chat --help`.
    """
