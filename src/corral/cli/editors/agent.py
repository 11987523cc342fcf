"""The methods that an editor calls."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from acp import PROTOCOL_VERSION, Client, RequestError, schema

from corral import __version__, cli
from corral.cli import early, output, sessions, slash
from corral.cli.connection import connect
from corral.cli.editors.project import Project
from corral.cli.editors.turns import StopReason, Turns
from corral.cli.editors.updates import aside, fenced, words
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.watching.offload import off_loop
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

T = TypeVar("T")

_SLASHES = slash.FORWARDED | slash.SETTINGS
_SESSIONS_LISTED = 100
_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603


class Agent:
    """The protocol's package passes each request's fields by name."""

    def __init__(self, flags: Launch) -> None:
        self._flags = flags
        self._open: dict[str, Turns] = {}
        self._started: list[sessions.Session] = []
        self._process = threading.Lock()
        self._announcements: set[asyncio.Task[None]] = set()

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    def close(self) -> None:
        for session in self._started:
            with suppress(CorralError):
                early.discard_if_unused(session)

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            session_capabilities=schema.SessionCapabilities(list=schema.SessionListCapabilities()),
        )
        about = schema.Implementation(name="corral", title="Corral", version=__version__)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=about, auth_methods=[]
        )

    async def new_session(self, cwd: str, **request: Any) -> schema.NewSessionResponse:
        with _as_protocol_errors():
            project = _project(cwd)
            session, notes = await self._as_command(project, replace(self._flags, directory=project.root).session)
        self._started.append(session)
        self._keep(Turns(self._editor, session, project), [notes, *_not_taken_up(request)])
        return schema.NewSessionResponse(session_id=session.id)

    async def load_session(self, cwd: str, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        with _as_protocol_errors():
            session = await off_loop(lambda: sessions.find(connect(), session_id))
            if session.id != session_id:
                raise Usage(f"Give the session's whole id, {session.id}.")
            turns = Turns(self._editor, session, _project(cwd))
            await turns.catch_up()
        self._keep(turns, _not_taken_up(request))
        return schema.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        def listed() -> Iterator[schema.SessionInfo]:
            query = {f"metadata[{sessions.STARTED_IN}]": sessions.path_label(Path(cwd).resolve())} if cwd else {}
            for session in sessions.newest_first(connect(), query):
                root = cwd or session.record["metadata"].get(sessions.STARTED_IN, "")
                if Path(root).is_absolute():
                    facts = {name: session.record[name] for name in ("title", "updated_at")}
                    yield schema.SessionInfo(session_id=session.id, cwd=root, **facts)

        with _as_protocol_errors():
            return schema.ListSessionsResponse(
                sessions=await off_loop(lambda: list(islice(listed(), _SESSIONS_LISTED)))
            )

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _as_protocol_errors():
            if not (turns := self._open.get(session_id)):
                raise Usage(f"Session {session_id[:80]} is not open. Load it first.")
            if turns.busy:
                raise Usage("The session's last prompt is still being answered.")
            blocks = [block for block in map(turns.project.block, prompt) if block.get("text", ".").strip()]
            if not blocks:
                raise Usage("The prompt is empty.")
            turns.busy, turns.cancelled = True, False
            try:
                while turns.notes:
                    await turns.show(aside(turns.notes.pop(0)))
                reason = await self._answer(turns, blocks)
                await self._show_usage(turns)
            finally:
                turns.busy = False
        return schema.PromptResponse(stop_reason="cancelled" if turns.cancelled else reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if turns := self._open.get(session_id):
            await turns.cancel()

    async def _answer(self, turns: Turns, blocks: list[JsonObject]) -> StopReason:
        text = " ".join(block.get("text", "") for block in blocks)
        await turns.catch_up()
        if command := slash.parse(text, _SLASHES):
            await self._run_command(turns, *command)
            return await turns.take(None) if command[0] == "budget" and turns.is_out_of_budget else "end_turn"
        turns.session, notes = await self._as_command(turns.project, Launch(resume=turns.session.id).session)
        if notes:
            await turns.show(aside(notes))
        await off_loop(early.entitle, turns.session, text)
        calls_before = turns.calls_made
        reason = await turns.take({"type": "user.message", "content": blocks})
        if turns.calls_made > calls_before and (reminder := await off_loop(slash.reminder_to_apply, turns.session)):
            await turns.show(aside(reminder))
        return reason

    async def _run_command(self, turns: Turns, name: str, rest: str) -> None:
        if name in slash.SETTINGS:
            flags = slash.setting(name, rest, turns.session)
            turns.session, printed = await self._as_command(turns.project, flags.session)
        else:
            line = slash.command_line(name, _SLASHES[name], rest, turns.session)
            _, printed = await self._as_command(turns.project, lambda: cli.invoke(line))
        await turns.show(words(fenced(printed, "diff" if name == "diff" else "") if printed else "Done.\n\n"))
        if name in slash.FORWARDED:
            await turns.catch_up(show=False)  # The command has reported what it did.

    async def _show_usage(self, turns: Turns) -> None:
        session = await off_loop(turns.session.refreshed)
        view = await off_loop(session.client.get, f"{session.path}/context")
        if view["budget"]:
            cost = schema.Cost(amount=session.record["corral"]["cost_usd"] or 0, currency="USD")
            await turns.show(schema.UsageUpdate(used=view["tokens"], size=view["budget"], cost=cost))

    async def _as_command(self, project: Project, work: Callable[[], T]) -> tuple[T, str]:
        """Runs it as if in a shell in the project, and returns what it printed. The process has only one of those."""

        def run() -> tuple[T, str]:
            printed = output.Recording(for_terminal=False)
            with self._process, chdir(project.root):
                return printed.run(work), printed.text()

        return await off_loop(run)

    def _keep(self, turns: Turns, notes: list[str]) -> None:
        async def announce() -> None:
            await asyncio.sleep(0.05)  # An editor drops updates for a session until it has the response.
            await turns.show(schema.AvailableCommandsUpdate(available_commands=list(_commands())))

        turns.notes += filter(None, notes)
        self._open[turns.session.id] = turns
        self._announcements.add(task := asyncio.create_task(announce()))
        task.add_done_callback(self._announcements.discard)


def _project(cwd: str) -> Project:
    if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
        raise Usage(f"cwd must be the absolute path of a folder, and {cwd[:500]!r} is not.")
    return Project(Path(cwd))


def _not_taken_up(request: dict[str, Any]) -> list[str]:
    notes = []
    if servers := request.get("mcp_servers"):
        names = ", ".join(server.name for server in servers)
        notes.append(f"The editor's MCP servers are not used: {names}. An agent's file can name those that it may use.")
    if folders := request.get("additional_directories"):
        notes.append(f"Only the project's first folder is copied, and not {', '.join(folders)}.")
    return notes


def _commands() -> Iterator[schema.AvailableCommand]:
    for name, each in _SLASHES.items():
        takes = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=each.takes)) if each.takes else None
        yield schema.AvailableCommand(name=name, description=each.summary, input=takes)


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except CorralError as error:
        raise RequestError(_INVALID_PARAMS if isinstance(error, Usage) else _INTERNAL_ERROR, error.message) from None
    except OSError as error:
        raise RequestError(_INTERNAL_ERROR, str(error)) from None
