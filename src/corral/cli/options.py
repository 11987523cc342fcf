"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
SessionName = Annotated[
    str | None,
    typer.Argument(metavar="[SESSION]", help="A name or an id prefix. Default: the latest started in this directory."),
]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Print the session's id and leave the agent working.")]
Data = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", help="The data folder. Default: $CORRAL_DATA, or your data directory."),
]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Default: $CORRAL_CONFIG, or corral.toml in your config directory."),
]
Sandbox = Annotated[
    Literal["bubblewrap", "docker", "unsafe-host"] | None,
    typer.Option("--sandbox", help="How tools are isolated. Default: the config's choice, or the best that works."),
]
