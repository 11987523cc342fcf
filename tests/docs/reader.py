"""Someone who follows a page from top to bottom, on a machine whose models are all scripted."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir, contextmanager
from functools import cached_property
from pathlib import Path
from unittest import mock

import anthropic
import httpx2

from corral.testing import ScriptedProvider
from tests.docs import exemptions
from tests.docs.manual import ROOT, blocks, commands
from tests.support.forks import start_command
from tests.support.origins import HOST, Origin
from tests.support.server import TOOLSET, Session, wait_for
from tests.support.sites import Site
from tests.support.terminal import Shell

RUNNABLE = [block for block in blocks("sh", "console", "python") if not exemptions.is_exempt(block)]

_MODELS = "".join(
    f'[models.{name}]\nprovider = "scripted"\ncontext_window = 200000\nprice = {{ input = 3.0, output = 15.0 }}\n'
    for name in ("local", "big-model", "small-model")
)


@contextmanager
def reading(page, home):
    """Whatever would leave the machine is sent to a proxy on loopback instead, and fails the test."""
    with ExitStack() as stack:
        model, origin = stack.enter_context(ScriptedProvider()), stack.enter_context(Origin(home))
        trap = stack.enter_context(Site(lambda http: http.reply(status=403), tls=False))
        proxy = trap.url("127.0.0.1")
        shell = Shell.under(home, f'{model.config()}{_MODELS}{origin.config}proxy = "{proxy}"\n').setting(
            **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), proxy),
            no_proxy="127.0.0.1",
            PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        )
        shutil.copytree(ROOT / "examples/orders", home / "project")
        stack.callback(shell, "down")
        yield Reader(page, shell.within(home / "project"), model, origin, stack)
    assert not model.faults and not trap.seen
    assert not any("Traceback" in log.read_text() for log in home.rglob("server.log"))


class Reader:
    """Starts in a copy of examples/orders. Commands share a background server, which the Python blocks use too."""

    def __init__(self, page, shell, model, origin, stack):
        self.shell, self.model, self.origin, self.stack = shell, model, origin, stack
        self.home = origin.home
        self.unread = [block for block in RUNNABLE if block.page == page]
        self.output = ""
        """What the last command printed."""
        self.names = {}
        """The variables of the Python blocks."""
        self.stand_ins = {
            "https://mcp.example.com": origin.url,
            "https://api.example.com": origin.url,
            "api.example.com": HOST,
        }
        """What to put in the place of the page's addresses and placeholders."""
        self.replies = {}
        """For a prompt, the model's replies in order. It says "Done." after those, and to any other prompt."""
        self.summary = "Some work was done."
        model.script = self._reply

    def read(self, count=None):
        """Runs that many of the page's blocks, or all that are left."""
        for _ in range(count or len(self.unread)):
            block = self.unread.pop(0)
            if block.language == "python":
                self._run_python(block)
            else:
                self._run_shell(block)

    def localised(self, text):
        """A block may name no address but those of the servers that the test has started."""
        pattern = "|".join(map(re.escape, sorted(self.stand_ins, key=len, reverse=True)))
        assert "://" not in re.sub(pattern, "", text), f"An address needs a stand-in, in scenes.py:\n{text}"
        return re.sub(pattern, lambda found: str(self.stand_ins[found[0]]), text)

    @cached_property
    def client(self):
        self.shell("ls")  # It starts the background server.
        plain = httpx2.Client(verify=False, trust_env=False)
        address = {"base_url": self.shell.server()["url"], "api_key": self.shell.key()}
        return self.stack.enter_context(anthropic.Anthropic(**address, http_client=plain, max_retries=0))

    @property
    def beta(self):
        return self.client.beta

    def session(self):
        """The one that the Python blocks call `session`."""
        return Session(self, self.names["session"].id)

    def _run_python(self, block):
        if "import anthropic" not in block.text and "client" not in self.names:
            self.names |= self._taken_for_granted()
        with chdir(self.shell.cwd), mock.patch.dict(os.environ, self.shell.env, clear=True):
            exec(compile(self.localised(block.text), str(block), "exec"), self.names)

    def _taken_for_granted(self):
        agent = self.beta.agents.create(name="coder", model="scripted", tools=[TOOLSET])
        environment = self.beta.environments.create(name="scratch")
        session = self.beta.sessions.create(agent=agent.id, environment_id=environment.id)
        return {"client": self.client, "agent": agent, "environment": environment, "session": session}

    def _run_shell(self, block):
        for command, shown in commands(block):
            if command and not command.startswith(tuple(exemptions.COMMANDS)):
                self.output = self._run(self.localised(command))
            printed = _comparable(self.output)
            for line in filter(None, map(_comparable, shown)):
                pattern = ".*".join(re.escape(piece.strip()) for piece in line.split("…"))
                assert re.search(f"^{pattern}$", printed, re.MULTILINE), f"{block} shows\n{line}\nbut:\n{self.output}"

    def _run(self, command):
        """A plain `corral` command is forked, which is much quicker. Bash gets all else."""
        words, variables = shlex.split(command, comments=True), {}
        while words and "=" in words[0]:
            name, _, variables[name] = words.pop(0).partition("=")
        match words:
            case ["cd", folder]:
                self.shell = self.shell.within(shutil.copytree(ROOT / folder, self.shell.cwd / folder))
                return ""
            case ["corral", "serve", *options]:
                return self._serve(options, variables)
            case ["corral" | "bin/corral", *arguments] if not re.search("[|$<>;&]", command):
                done = self.shell.setting(**variables)(*arguments)
            case _:
                bash = ["bash", "-euo", "pipefail", "-c", command]
                streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
                done = subprocess.run(bash, cwd=self.shell.cwd, env=self.shell.env, **streams)
                assert done.returncode == 0, (command, done.stderr)
        return f"{done.stderr}\n{done.stdout}"

    def _serve(self, options, variables):
        """On a free port, which then stands for the usual one. Later commands use this server, and its first key."""
        assert "--host" not in options
        stdout, stderr = self.home / "url", self.home / "server.log"
        stdout.touch()
        arguments, streams = ["serve", *options, "--port", "0"], [os.devnull, stdout, stderr]
        server = start_command(arguments, self.shell.cwd, self.shell.env | variables, streams)
        self.stack.callback(server.join)
        self.stack.callback(server.terminate)
        self.stand_ins["http://127.0.0.1:8420"] = url = wait_for(stdout.read_text).strip()
        key = re.search(r"CORRAL_API_KEY=(\S+)", stderr.read_text())
        assert key, stderr.read_text()
        self.shell = self.shell.setting(CORRAL_URL=url, CORRAL_API_KEY=key[1])
        return url

    def _reply(self, request):
        if not request.tools:
            return self.summary
        left, replying = [], False
        for item in request.items:
            from_model = item.kind in ("assistant", "call")
            if from_model and not replying:
                left = left[1:]
            replying = from_model
            if item.kind == "user":
                left = next((replies for prompt, replies in self.replies.items() if prompt in item.text), left)
        return left[0] if left else "Done."


def _comparable(text):
    """Without what differs from run to run or with the terminal's width: ids, numbers, bars and spacing."""
    text = re.sub(r"[░█-▏]", "", text)
    text = re.sub(r"(?<=[a-z]{4}_)[0-9a-f]+(?![a-z_])|\b[0-9a-f]{8}\b|\d+([.,]\d+)*", "0", text)
    return "\n".join(" ".join(line.split()) for line in text.splitlines())
