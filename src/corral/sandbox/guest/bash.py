"""The bash tool: a shell for each thread, and a result that says truthfully how its command ended."""

import os
import signal
from collections.abc import Callable

from .config import Config
from .loop import Loop
from .output import Output
from .requests import Message
from .results import Finish, Refusal, Result
from .shell import Shell

_LONGEST_DIRECTORY = 8192  # Longer than any that can be entered by name, so a cut one is never mistaken for its parent.


class Bash:
    def __init__(self, loop: Loop, config: Config) -> None:
        self._loop, self._config = loop, config
        self._shells: dict[str, Shell] = {}
        self._notices: dict[str, list[str]] = {}

    def run(self, request: Message, finish: Finish) -> Callable[[], None]:
        """Starts a call, and returns the function that interrupts it."""
        thread, call, seconds = request["thread"], request["call"], request["seconds"]
        shell, preface = self._shell(request)
        output = Output(os.path.join(self._config["saved_output"], f"{call}.txt"), self._config["output_bytes"])
        cause = ""

        def end(why: str) -> None:
            nonlocal cause
            cause = cause or why
            shell.kill_command()

        def time_out() -> None:
            end(f"Timed out after {seconds:g} s and was killed. Raise timeout_ms, or run it in the background")

        def done(code: int) -> None:
            self._loop.cancel(time_out)
            notices = [*self._notices.pop(thread, []), *_ending(code, cause, shell)]
            finish(_result(preface, output.text(), notices, shell, failed=bool(code or cause)))

        os.makedirs(self._config["scratch"], exist_ok=True)
        exports = shell.exports(request.get("variables", {}))
        shell.run(call, exports + (request["input"].get("command") or ""), output, done)
        self._loop.after(seconds, time_out)
        return lambda: end("Interrupted by the user. The command was killed part-way")

    def execute(self, command: str, seconds: float, reply: Callable[[Message], None]) -> None:
        """Runs a command for the server, which wants its exit code and none of the advice that a model gets."""
        name = os.urandom(8).hex()
        os.makedirs(self._config["scratch"], exist_ok=True)
        shell = Shell(self._loop, self._config["scratch"], self._config["workspace"], name, self._config["caps"])
        self._shells[name] = shell
        output, late = Output(os.devnull, 0), []

        def time_out() -> None:
            late.append(f"Timed out after {seconds:g} s.")
            shell.kill_command()

        def done(code: int) -> None:
            self._loop.cancel(time_out)
            notices = [*self._notices.pop(name, []), *late]
            reply({"code": None if late else code, "output": _annotated(output.text(), notices)})

        shell.run(name, command, output, done)
        self._loop.after(seconds, time_out)

    def announce(self, notice: str) -> None:
        """Adds a line to each thread's next result."""
        for thread in self._shells:
            self._notices[thread] = [*self._notices.get(thread, [])[-4:], notice]

    def close(self) -> None:
        for shell in self._shells.values():
            shell.kill()

    def _shell(self, request: Message) -> tuple[Shell, str]:
        """The thread's shell, and what the model must be told if it is a new one."""
        shell = self._shells.get(request["thread"])
        directory, preface = request["directory"] or self._config["workspace"], ""
        if request["input"].get("restart"):
            if shell:
                shell.kill()
            directory = self._config["workspace"]
            preface = f"The shell was restarted in {directory}."
        elif shell and shell.busy:
            raise Refusal("Not run: the shell is still busy with an earlier command. Set restart to true to end it.")
        elif shell and shell.alive:
            return shell, ""
        elif not (os.path.isdir(directory) and os.access(directory, os.X_OK)):
            # Running it anywhere else could be ruinous, and so could running the calls queued behind it.
            raise Refusal(
                f"Not run: the shell was lost, and its directory {directory} can no longer be entered. "
                f"Set restart to true to get a new shell in {self._config['workspace']}."
            )
        elif request["expects_shell"]:
            preface = f"This is a new shell in {directory}. Files are kept, but variables and processes were lost."
        family = shell.family if shell else os.urandom(8).hex()
        shell = Shell(self._loop, self._config["scratch"], directory, family, self._config["caps"])
        self._shells[request["thread"]] = shell
        return shell, preface


def _ending(code: int, cause: str, shell: Shell) -> list[str]:
    status = f"Exit code {code}" + (": a file reached the disk limit" if code == 128 + signal.SIGXFSZ else "")
    if shell.alive:
        return [status] if code else []
    sequel = f"The next command gets a new shell in {shell.directory[:_LONGEST_DIRECTORY]}, without its variables."
    return [f"{cause}. {sequel}" if cause else f"{status}. The shell exited. {sequel}"]


def _annotated(output: str, notices: list[str]) -> str:
    if notices and output and not output.endswith("\n"):
        output += "\n"
    return output + "\n".join(f"[{notice}]" for notice in notices)


def _result(preface: str, output: str, notices: list[str], shell: Shell, *, failed: bool) -> Result:
    text = (f"[{preface}]\n" if preface else "") + _annotated(output, notices)
    return {
        "text": text or "(no output)",
        "is_error": failed,
        "shell": {"directory": shell.directory[:_LONGEST_DIRECTORY], "alive": shell.alive},
    }
