"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
SessionName = Annotated[
    str | None,
    typer.Argument(metavar="SESSION", help="A name or an id prefix. Default: the latest started in this directory."),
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


# How a session is launched.
Model = Annotated[
    str | None, typer.Option("--model", "-m", metavar="MODEL", help="A model id, `ollama/NAME` or `local`.")
]
Agent = Annotated[
    str | None,
    typer.Option("--agent", metavar="NAME", help="The file .corral/agents/NAME.md, or an agent on the server."),
]
Latest = Annotated[
    bool, typer.Option("--continue", "-c", help="Continue the latest session started in this directory.")
]
Resume = Annotated[
    str | None, typer.Option("--resume", "-r", metavar="SESSION", help="Continue a session, by name or id prefix.")
]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="Name the session.")]
Directory = Annotated[
    Path | None, typer.Option("--directory", "-C", metavar="DIR", help="Give the agent a copy of this directory.")
]
Files = Annotated[
    list[Path] | None, typer.Option("--file", metavar="PATH", help="A file for the agent to read. Repeatable.")
]
Allow = Annotated[
    list[str] | None, typer.Option("--allow", metavar="HOST", help="A host that it may reach. Repeatable.")
]
Secrets = Annotated[
    list[str] | None, typer.Option("--secret", metavar="NAME", help="A stored secret that it may use. Repeatable.")
]
Memory = Annotated[
    list[str] | None, typer.Option("--memory", metavar="NAME", help="A memory store that it may use. Repeatable.")
]
Budget = Annotated[
    float | None, typer.Option("--budget", metavar="USD", help="Stop when the session has spent this much.")
]
