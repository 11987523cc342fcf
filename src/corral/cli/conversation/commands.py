"""What each slash command does in a conversation."""

import io
import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from prompt_toolkit.application import in_terminal
from rich.text import Text

from corral import cli
from corral.cli import local_model, output, sessions, slash, units
from corral.cli.display import layout
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.reading.entries import Notice
from corral.cli.resources import threads
from corral.cli.sessions import Session
from corral.cli.slash import Slash
from corral.cli.text import one_line, plain
from corral.cli.watching.offload import off_loop

if TYPE_CHECKING:
    from corral.cli.conversation.app import Conversation

T = TypeVar("T")

SLASHES = slash.FORWARDED | {
    "rewind": Slash("[N] [--keep-files]", "Go back to a message of yours, change it and run on from there.", "--to"),
    "fork": Slash("[N]", "Go on in a copy of this session, as it is or as of a step.", "--at"),
    "handoff": Slash("GOAL", "Go on in a fresh session that has the files and a briefing.", "--goal"),
    "shell": Slash("[N]", "Open a shell on a throwaway copy of the files.", "--at"),
    "threads": Slash("", "Show the session's threads, with the cost of each."),
    **slash.SETTINGS,
    "new": Slash("", "Start another session."),
    "resume": Slash("[SESSION]", "Switch to another session."),
    "help": Slash("", "List the commands and keys."),
    "exit": Slash("", "Leave. An agent that is at work goes on."),
}
_KEYS = {
    "Enter": "Send. While the agent works, the message joins its next step.",
    "Alt-Enter, Ctrl-J, \\ Enter": "Start a new line.",
    "Up, Down, Ctrl-R": "Go through what you have typed before, or search it.",
    "Ctrl-G": "Write the message in $EDITOR.",
    "Esc": "Interrupt the agent, and let it take up what is queued.",
    "Ctrl-C": "Interrupt the agent, or clear the input. A second one leaves.",
    "Ctrl-D": "Leave.",
}
_SESSIONS_OFFERED = 20


class Commands:
    def __init__(self, conversation: "Conversation", flags: Launch) -> None:
        self._conversation = conversation
        self._flags = flags
        self.started = set() if flags.continues else {self._session.id}

    @property
    def _session(self) -> Session:
        return self._conversation.dialogue.session

    async def run(self, name: str, rest: str) -> None:
        conversation = self._conversation
        match name:
            case "help":
                conversation.show(_help())
            case "rewind":
                await self._rewind(rest)
            case "fork" | "handoff":
                await self._branch(name, rest)
            case "shell":
                line = slash.command_line(name, SLASHES[name], rest, self._session)
                async with in_terminal():  # It handles signals, and so needs a process of its own.
                    await off_loop(subprocess.run, [sys.executable, "-P", "-m", "corral", *line])
            case "threads":
                conversation.show([*threads.tree(await off_loop(threads.of, self._session)), Text()])
            case "model" if not rest:
                self._tell(f"The model is {self._session.model}. /model MODEL takes an id, ollama/NAME or local.")
            case _ if name in slash.SETTINGS:
                flags = slash.setting(name, rest, self._session)
                if flags.model:
                    async with in_terminal():  # A download shows its progress.
                        await off_loop(local_model.prepare, flags.model)
                await self._printing(flags.session)
                if flags.allow:
                    self._tell(f"The sandbox may now reach {', '.join(flags.allow)}.")
            case "new":
                fresh = replace(self._flags, latest=False, resume=None, name=None, model=self._session.model)
                self.started.add((session := await self._printing(fresh.session)).id)
                await conversation.switch(session)
            case "resume" if rest:
                await conversation.switch(await self._printing(Launch(resume=rest).session))
            case "resume":
                conversation.composer.offer("/resume", await off_loop(self._other_sessions))
            case _:
                await self._forward(name, rest)

    async def prepare(self) -> None:
        """Does what `corral run -r` does before its message, such as bringing in the user's own edits."""
        await self._printing(Launch(resume=self._session.id).session)

    async def rewind(self, options: str) -> bool:
        return await self._forward("rewind", f"--to {options}")

    async def _forward(self, name: str, rest: str) -> bool:
        line = slash.command_line(name, SLASHES[name], rest, self._session)
        return await self._printing(lambda: cli.invoke(line)) == 0

    async def _rewind(self, rest: str) -> None:
        dialogue = self._conversation.dialogue
        if dialogue.working_since:
            raise Usage("The agent is at work. Interrupt it first, with Ctrl-C.")
        undone = dialogue.scene.transcript.lineage.undone()
        texts = {
            str(step): "\n".join(block["text"] for block in event["content"])
            for step, event in reversed(dialogue.scene.messages.items())
            if step not in undone and all(block["type"] == "text" for block in event["content"])
        }
        options = [word for word in rest.split() if word == "--keep-files"]
        place = " ".join(word for word in rest.split() if word not in (*options, "--to"))
        if place in texts:
            self._conversation.edit(" ".join([place, *options]), plain(texts[place]))
        elif place:
            await self.rewind(" ".join([place, *options]))
        elif texts:
            choices = {step: one_line(text[:1000], 200) for step, text in texts.items()}
            self._conversation.composer.offer(" ".join(["/rewind", *options]), choices)
        else:
            raise Usage("There is no message to go back to.")

    async def _branch(self, name: str, rest: str) -> None:
        source, answer = self._session, io.StringIO()
        line = [*slash.command_line(name, SLASHES[name], rest, source), "--json"]

        def branch() -> Session:
            with redirect_stdout(answer), redirect_stderr(io.StringIO()) as notes:
                if cli.invoke(line):
                    raise Usage(notes.getvalue().strip().removeprefix("corral: "))
            return sessions.find(source.client, json.loads(answer.getvalue())["session_id"])

        await self._conversation.switch(await off_loop(branch))

    def _other_sessions(self) -> dict[str, str]:
        listed = sessions.newest_first(self._session.client, {"limit": _SESSIONS_OFFERED})
        choices = {}
        for each in islice(listed, _SESSIONS_OFFERED):
            age = units.age(each.record["updated_at"])
            if each.id != self._session.id:
                choices[plain(each.name or each.short_id)] = f"{age:>8}  {one_line(each.record['title'] or '', 80)}"
        if not choices:
            raise Usage("There is no other session.")
        return choices

    async def _printing(self, work: Callable[[], T]) -> T:
        """Runs what would print to the terminal, and shows that above the input."""
        printed = output.Recording(for_terminal=True)
        try:
            return await off_loop(printed.run, work)
        finally:
            if text := printed.text():
                self._conversation.composer.write(f"{text}\n\n")

    def _tell(self, text: str) -> None:
        self._conversation.tell(Notice(text, routine=True))


def _help() -> list[Text]:
    commands = [
        [Text.assemble((f"/{name} ", "bold"), each.takes), Text(each.summary)] for name, each in SLASHES.items()
    ]
    keys = [[Text(key, "bold"), Text(summary)] for key, summary in _KEYS.items()]
    note = Text("N is a step's number from /log. The options of the `corral` command of the same name work too.", "dim")
    return [*layout.columns([*commands, [Text(), Text()], *keys]), Text(), note, Text()]
