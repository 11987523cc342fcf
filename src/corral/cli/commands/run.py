import os
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import agents, files, local_model, network, output, secrets, sessions
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Detach, Json
from corral.cli.outcome import leave_running
from corral.cli.sessions import Session
from corral.cli.watch import Watch

_MAX_STDIN_BYTES = 4 * 2**20  # About a million tokens.


def run(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="PROMPT", help="The task. With `-`, or with none, stdin is read.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", "-m", metavar="MODEL", help="A model id, `ollama/NAME` or `local`.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The file .corral/agents/NAME.md, or an agent on the server.")
    ] = None,
    latest: Annotated[
        bool, typer.Option("--continue", "-c", help="Continue the latest session started in this directory.")
    ] = False,
    resume: Annotated[
        str | None, typer.Option("--resume", "-r", metavar="SESSION", help="Continue a session, by name or id prefix.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Name the session.")] = None,
    inputs: Annotated[
        list[Path] | None, typer.Option("--file", metavar="PATH", help="A file for the agent to read. Repeatable.")
    ] = None,
    out: Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where to save the agent's outputs.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option("--allow", metavar="HOST", help="A host that it may reach. Repeatable.")
    ] = None,
    secret_names: Annotated[
        list[str] | None, typer.Option("--secret", metavar="NAME", help="A stored secret that it may use. Repeatable.")
    ] = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Progress goes to stderr and the answer to stdout. Ctrl-C interrupts the agent, and a second one detaches."""
    if latest and resume is not None:
        raise Usage("Give -c or -r, not both.")
    files.check(inputs or (), out, detach=detach)
    hosts = network.checked(allow)
    task = _task(words or ["-"])
    granted = [secrets.find(connect(starts_work=True), each) for each in dict.fromkeys(secret_names or ())]
    hosts = list(dict.fromkeys([*hosts, *(host for secret in granted for host in secret.hosts)]))
    if latest or resume is not None:
        session = _continued(sessions.find(connect(starts_work=True), resume), model=model, agent=agent, name=name)
        secrets.require_held(session, granted)
        network.allow(session, hosts)
    else:
        session = _started(task, hosts, [secret.vault_id for secret in granted], model=model, agent=agent, name=name)
    files.mount(session, inputs or ())
    message = sessions.message(task)
    if detach:
        leave_running(session, message, as_json=as_json)
    watch = Watch(session)
    if session.is_running:
        watch.catch_up(show=False)
    files.with_outputs(watch.follow(message), out).exit(as_json=as_json)


def _task(words: list[str]) -> str:
    parts = [" ".join(word for word in words if word != "-")]
    if "-" in words:
        if sys.stdin.isatty() and words == ["-"]:
            raise Usage('Give a prompt, as in `corral run "Count the primes below 1000"`.')
        piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
        if len(piped) > _MAX_STDIN_BYTES:
            raise Usage("A prompt from stdin may have at most 4 MiB.")
        parts.insert(0 if words[0] == "-" else 1, piped.decode("utf-8-sig", "replace").rstrip())
    elif stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG):
        # Reading it unasked would hang under a parent that keeps it open, and drain a `while read` loop.
        output.note("stdin is not read. To add it to the prompt, put `-` after the prompt.")
    if not (task := "\n\n".join(part for part in parts if part.strip())):
        raise Usage("The prompt is empty.")
    return task


def _started(
    task: str, hosts: list[str], vault_ids: list[str], *, model: str | None, agent: str | None, name: str | None
) -> Session:
    definition = agents.definition(agent)
    client = connect(starts_work=True)
    if name is not None:
        sessions.check_name(client, name)
    stored = agents.publish(client, definition, model) if definition else agents.on_server(client, agent or "")
    model = model or stored["model"]["id"]
    local_model.prepare(model)
    reference = agents.reference(stored, model)
    environment_id = network.new_environment(client, hosts)
    return sessions.create(
        client, agent=reference, environment_id=environment_id, vault_ids=vault_ids, name=name, task=task
    )


def _continued(session: Session, *, model: str | None, agent: str | None, name: str | None) -> Session:
    handle, own_agent = session.handle, session.record["agent"]
    if model not in (None, session.model) and session.is_running:
        raise Usage(f"Session {handle} is running on {session.model}. Leave out -m, or `corral stop {handle}` first.")
    if agent not in (None, own_agent["name"], own_agent["id"]):
        raise Usage(f"Session {handle} keeps the agent that it started with, {own_agent['name']}. Leave out --agent.")
    if session.status == "needs_input":
        raise Usage(f"Session {handle} waits for an answer. See `corral attach {handle}`, or `corral stop {handle}`.")
    model, new_name = model or session.model, None if name == session.name else name
    if new_name is not None:
        sessions.check_name(session.client, new_name)
    local_model.prepare(model)
    session = session.running_on(model)
    return session.renamed(new_name) if new_name else session
