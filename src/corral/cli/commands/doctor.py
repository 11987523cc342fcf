import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import typer
from rich.text import Text

from corral import settings
from corral.cli import connection, output, places
from corral.cli.background import Background
from corral.cli.client import Address, Client
from corral.cli.display import layout
from corral.cli.failure import ExitCode
from corral.cli.options import Config, Data, Json, Sandbox
from corral.cli.resources import agents
from corral.domain.errors import CorralError
from corral.features.packages.doctor import diagnose as diagnose_packages
from corral.features.web.doctor import diagnose as diagnose_search
from corral.models import Models
from corral.net import Network
from corral.sandbox import Check, diagnose
from corral.sandbox.lifecycle import choose_backend

_MARKS = {True: ("✓", "green"), None: ("!", "yellow"), False: ("✗", "red")}
_LOW_DISK_BYTES = 2**30


def doctor(data: Data = None, config: Config = None, sandbox: Sandbox = None, as_json: Json = False) -> None:
    """It starts no server and calls no model. With CORRAL_URL set, it checks only that server."""
    remote = connection.remote()
    checks = list(_of_server(remote) if remote else _of_this_machine(places.data_folder(data), config, sandbox))
    if as_json:
        output.print_json([asdict(check) for check in checks])
    else:
        _print(checks)
    if any(check.ok is False for check in checks):
        raise typer.Exit(ExitCode.FAILED)


def _of_server(address: Address) -> Iterator[Check]:
    try:
        server = Client(address).get("/v1/server")
    except CorralError as error:
        yield Check("server", False, error.message, "Correct CORRAL_URL and CORRAL_API_KEY, or unset them.")
    else:
        yield Check("server", True, f"Corral {server['version']} answers, and takes the key")
        yield _of_model(server["default_model"])


def _of_this_machine(data: Path, config: Path | None, sandbox: str | None) -> Iterator[Check]:
    yield (folder := _of_folder(data))
    if folder.ok is not False:
        background = Background(data)
        running = background.running()
        state = f"at {running.url}, logging to {background.log}" if running else "not running; it starts when needed"
        yield Check("server", True, state)
    path = places.config_file(config)
    try:
        loaded = settings.load(path, **({"sandbox": sandbox} if sandbox else {}))
        default_model = Models(loaded, os.environ).default_model
        network = Network(loaded.egress)
    except CorralError as error:
        yield Check("config", False, error.message)
        return
    yield Check("config", True, str(path) if path else f"none; it would be {places.default_config_file()}")
    yield _of_model(default_model)
    yield diagnose_search(loaded)
    yield from diagnose(loaded)
    yield from diagnose_packages(loaded, choose_backend(loaded), loaded.limits, network)


def _of_folder(data: Path) -> Check:
    nearest = next(folder for folder in (data, *data.parents) if os.access(folder, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Check("data", False, f"{data} cannot be written", "Set CORRAL_DATA to a folder of yours.")
    free = shutil.disk_usage(nearest).free
    detail = f"{data}, with {free / 2**30:.1f} GiB free"
    if free < _LOW_DISK_BYTES:
        return Check("data", None, detail, "Free some space, or set CORRAL_DATA to a folder on another disk.")
    return Check("data", True, detail)


def _of_model(default: str | None) -> Check:
    return Check("model", True, default) if default else Check("model", None, "no default", agents.NO_MODEL)


def _print(checks: list[Check]) -> None:
    console = layout.open_console(stderr=False)
    width = max(len(check.name) for check in checks)
    margin = "\n" + " " * (width + 4)
    for check in checks:
        detail, remedy = (layout.wrapped(console, text, indent=width + 4) for text in (check.detail, check.remedy))
        line = Text.assemble(_MARKS[check.ok], " ", (check.name.ljust(width), "bold"), "  ", margin.join(detail))
        if check.remedy and check.ok is not True:
            line.append(margin + margin.join(remedy), "yellow")
        console.print(line, soft_wrap=True)
