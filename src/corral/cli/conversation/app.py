"""What the keys mean, given where the session stands."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

from rich.console import Console
from rich.text import Text
from rich.theme import Theme

from corral import __version__
from corral.cli import early, places, slash
from corral.cli.conversation import status
from corral.cli.conversation.commands import SLASHES, Commands
from corral.cli.conversation.composer import Composer
from corral.cli.conversation.dialogue import Dialogue
from corral.cli.conversation.scene import Scene
from corral.cli.display import layout
from corral.cli.failure import ExitCode, Usage
from corral.cli.launch import Launch
from corral.cli.reading.entries import Notice, Prompt
from corral.cli.sessions import Session
from corral.cli.text import one_line, plain
from corral.cli.watching.offload import off_loop
from corral.domain.errors import CorralError

_FRAME_SECONDS = 0.08
_SECONDS_TO_FINISH, _SECONDS_TO_FINISH_UNSEEN = 3, 60
_THEME = Theme({"markdown.code": "cyan"})  # Rich's own has a black background.


class Conversation:
    def __init__(self, flags: Launch, session: Session) -> None:
        self._console = Console(file=sys.stdout, theme=_THEME, markup=False, emoji=False, highlight=False)
        summaries = {name: each.summary for name, each in SLASHES.items()}
        self.composer = Composer(self, self._console, summaries, places.data_folder() / "history")
        self.dialogue = Dialogue(session, Scene(self._console), self.show)
        self._commands = Commands(self, flags)
        self._directory = flags.directory
        self._in_order = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._following: asyncio.Task[None] | None = None
        self._command: str | None = None
        self._rewind_to: str | None = None
        self._leaving = False
        self._draft_is_answer = True
        self._had_draft = False

    async def run(self, first_message: str) -> int:
        def start() -> None:
            self.show([Text.assemble(("Corral", "bold"), (f" {__version__}", "dim"))])
            self._follow()
            self.composer.app.create_background_task(self._animate())
            if first_message:
                self.composer.remember(first_message)
                self._say(first_message)

        patience = _SECONDS_TO_FINISH
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self.on_ctrl_d)
        try:
            return await self.composer.app.run_async(pre_run=start)
        except (EOFError, OSError):  # The terminal has gone, so nobody minds the wait.
            patience = _SECONDS_TO_FINISH_UNSEEN
            return ExitCode.DONE
        finally:
            await asyncio.wait([*self._tasks, asyncio.create_task(self.dialogue.all_sent())], timeout=patience)
            with suppress(TimeoutError, CorralError, OSError):
                parting = await asyncio.wait_for(off_loop(self._part), patience)
                print(parting, end="", file=self._console.file, flush=True)

    def show(self, lines: list[Text]) -> None:
        self.composer.print(lines)
        if not lines and not self.dialogue.working_since:
            self.composer.app.invalidate()

    def tell(self, notice: Notice) -> None:
        self.show(self.dialogue.scene.draw(notice))

    def edit(self, rewind_to: str, text: str) -> None:
        """Nothing is undone until the changed message is sent."""
        self._rewind_to, self.composer.text = rewind_to, text

    async def switch(self, session: Session) -> None:
        if self._following:
            self._following.cancel()
        if session.id != self.dialogue.session.id and (words := await off_loop(self._part, "/resume ")):
            self.show([Text(words, "dim")])
        self.dialogue = Dialogue(session, Scene(self._console), self.show)
        self._follow()

    # What the composer asks.

    def above_input(self, height: int) -> list[Text]:
        lines = status.activity(self.dialogue, self._command, self._console.width)
        if self._rewind_to:
            step = self._rewind_to.split()[0]
            lines = [Text.assemble((f"Changing step {step}.", "bold yellow"), " Enter rewinds and sends · Esc cancels")]
        return [*self.dialogue.scene.under_way(max(height - len(lines), 1)), *lines]

    def placeholder(self) -> str:
        if self._rewind_to:
            return "Left empty, it only rewinds"
        if self.dialogue.asking:
            return "y, n, a, or what to do instead"
        if self.dialogue.working_since:
            return "Add to the task as it runs"
        return "Your answer" if self.dialogue.scene.transcript.question else "Give the agent a task"

    def status_line(self) -> Text:
        again = f"Ctrl-C again to {'detach' if self.dialogue.working_since else 'leave'}"
        hint = Text(again, "yellow") if self._leaving else Text("/help", "dim")
        return status.line(self.dialogue, hint, self._console.width)

    def on_typing(self, text: str) -> None:
        self._leaving = False
        if not self._had_draft:  # What was begun before a question appeared is no answer to it.
            self._draft_is_answer = self.dialogue.asking is not None
        self._had_draft = bool(text)

    def on_enter(self, text: str) -> None:
        is_answer, self._had_draft, self._leaving = self._draft_is_answer, False, False
        rewind_to, self._rewind_to = self._rewind_to, None
        if rewind_to:
            self._in_turn(lambda: self._rewind_and_say(rewind_to, text), draft=text, label="Rewinding")
            return
        if not text.strip():
            return
        try:
            command = slash.parse(text, [*SLASHES, "quit"])
        except Usage as error:
            self.composer.remember(text)
            self.tell(Notice(error.message, failed=True))
            return
        if self.dialogue.asking and is_answer and not command:
            self.dialogue.answer(text.strip())
            return
        self.composer.remember(text)
        if not command:
            self._say(text.strip("\n").rstrip().removeprefix(" "))
        elif command[0] in ("exit", "quit"):
            self.on_ctrl_d()
        else:
            self._in_turn(lambda: self._run_command(*command), label=f"/{command[0]}")

    def on_escape(self) -> None:
        if self._rewind_to:
            self._rewind_to, self.composer.text = None, ""
        elif self._is_at_work():
            self.dialogue.interrupt(queued_too=False)

    def on_ctrl_c(self) -> None:
        if self._leaving:
            self._leave(ExitCode.INTERRUPTED if self.dialogue.working_since else ExitCode.DONE)
        elif self._is_at_work():
            self.dialogue.interrupt(queued_too=True)
            self._leaving = True
        elif self.composer.text or self._rewind_to:
            self._rewind_to, self.composer.text = None, ""
        else:
            self._leaving = True

    def on_ctrl_d(self) -> None:
        """What was typed before it is finished first."""

        async def leave() -> None:
            self._leave(ExitCode.DONE)

        self._in_turn(leave)

    def _is_at_work(self) -> bool:
        return bool(self.dialogue.working_since or self.dialogue.unread or self.dialogue.scene.transcript.open_calls)

    def _is_open(self) -> bool:
        return self.composer.app.is_running and not self.composer.app.is_done

    def _leave(self, code: int) -> None:
        if self._is_open():
            self.composer.app.exit(result=code)

    def _say(self, text: str) -> None:
        self.dialogue.unread.append(text)
        self._in_turn(lambda: self._send(text), draft=text)

    async def _send(self, text: str) -> None:
        try:
            if not self.dialogue.working_since:
                await self._commands.prepare()
            await self.dialogue.say(text)
        except (CorralError, OSError):
            with suppress(ValueError):
                self.dialogue.unread.remove(text)
            raise

    async def _run_command(self, name: str, rest: str) -> None:
        scene = self.dialogue.scene
        self.show(scene.draw(Prompt(0, f"/{name} {rest}")))
        scene.after_command = True
        await self._commands.run(name, rest)
        self.dialogue.measure_again()

    async def _rewind_and_say(self, rewind_to: str, text: str) -> None:
        if not await self._commands.rewind(rewind_to):
            self.composer.text = self.composer.text or text
        elif text.strip():
            self.composer.remember(text)
            self._say(text.rstrip())
        self.dialogue.measure_again()

    def _in_turn(self, work: Callable[[], Awaitable[None]], *, draft: str = "", label: str | None = None) -> None:
        """Messages and commands take effect in the order that they were typed. A draft that fails comes back."""

        async def run() -> None:
            await self.dialogue.listening.wait()
            async with self._in_order:
                self._command = label
                try:
                    await work()
                except (CorralError, OSError) as error:
                    self.tell(Notice(error.message if isinstance(error, CorralError) else str(error), failed=True))
                    self.composer.text = self.composer.text or draft
                finally:
                    self._command = None
                    self.composer.app.invalidate()

        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)

    def _follow(self) -> None:
        dialogue = self.dialogue

        async def follow() -> None:
            try:
                await dialogue.follow()
                raise CorralError(f"Session {dialogue.session.handle} has ended.")
            except CorralError as error:
                if self._is_open():
                    self.composer.app.exit(exception=error)

        self.show([*self._introduction(dialogue.session), Text()])
        self._following = asyncio.create_task(follow())

    async def _animate(self) -> None:
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            if self.dialogue.working_since or self._command:
                self.composer.app.invalidate()

    def _part(self, way_back: str = "corral -r ") -> str:
        """Says how to come back, if there is anything to come back to."""
        session = self.dialogue.session.refreshed()
        if session.id in self._commands.started and early.discard_if_unused(session):
            return ""
        state = "is still at work" if session.is_running else "is saved"
        return f"Session {session.handle} {state}. `{way_back}{session.handle}` takes it up again.\n"

    def _introduction(self, session: Session) -> list[Text]:
        lines = [f"Session {session.handle} · agent {one_line(session.record['agent']['name'], 40)}"]
        if session.id in self._commands.started:
            lines.append(
                f"The agent works on a copy of {plain(str(self._directory.resolve()))}. /apply merges its changes."
                if self._directory
                else "The agent starts with no files. `corral -C .` gives it a copy of yours."
            )
        return [Text(line, "dim") for line in layout.wrapped(self._console, "\n".join(lines))]
