"""Asking once before an order that someone else may have written gets secrets or network."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from corral.cli import output, places
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.orders.file import OrderFile
from corral.cli.resources import agents, network, secrets
from corral.cli.watching import approval
from corral.domain.invisible import revealed


def require(order: OrderFile, flags: Launch, *, granted: bool = False) -> None:
    """What the typed `flags` name is granted already. A yes lasts until the order asks for more."""
    if not order.path or not (asks := _asks(order, flags)):
        return
    marks = [_mark(order.path, ask) for ask in asks]
    shown = "\n  ".join([f"{order.path} asks for:", *(revealed(ask).replace("\n", " ") for ask in asks)])
    output.note(shown)
    if granted or not _may_be_cloned(order.path) or all(mark.exists() for mark in marks):
        return
    if not approval.can_ask():
        raise Usage("Nothing was started. Read the order, then run it in a terminal, or add --trust.")
    print("Grant these, now and for later runs of this order? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Usage("Not granted, so nothing was started.")
    places.data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    for mark in marks:
        mark.parent.mkdir(exist_ok=True)
        mark.touch()


def _asks(order: OrderFile, flags: Launch) -> list[str]:
    needs, typed = order.needs, network.checked(flags.allow)
    names = [name for name in dict.fromkeys(needs.secrets) if name not in (flags.secrets or ())]
    stored = [secrets.find(connect(starts_work=True), name) for name in names]
    agent = agents.definition(needs.agent) if needs.agent and not flags.agent else None
    servers = (agent and agent.fields["mcp_servers"]) or ()
    asks = [
        *(f"secret   {secret.name}, which goes to {', '.join(secret.hosts) or 'any host'}" for secret in stored),
        *(f"network  {host}" for host in dict.fromkeys(needs.network) if host not in typed),
        *(f"network  {server['url']}, an MCP server of the agent {needs.agent}" for server in servers),
    ]
    # Memory could leave by any of these.
    return asks and [*asks, *(f"memory   {name}" for name in needs.memory if name not in (flags.memory or ()))]


def _may_be_cloned(path: Path) -> bool:
    """Whether it is in a .corral folder or a repository tracks it, under its own name or by a link."""
    return any(
        ".corral" in (part.lower() for part in each.parts) or _is_tracked(each)
        for each in {path.absolute(), path.resolve()}
    )


def _is_tracked(path: Path) -> bool:
    argv = ["git", "-c", "core.fsmonitor=", "--literal-pathspecs", "ls-files", "--", path.name]
    with suppress(OSError):
        return bool(subprocess.run(argv, cwd=path.parent, capture_output=True, stdin=subprocess.DEVNULL).stdout)
    return False


def _mark(path: Path, ask: str) -> Path:
    """Outside the project, which could otherwise vouch for itself."""
    fact = json.dumps([os.environ.get("CORRAL_URL", ""), str(path.resolve()), ask])
    return places.data_folder() / "trusted" / hashlib.sha256(fact.encode()).hexdigest()
