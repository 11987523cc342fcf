import sys
import webbrowser
from typing import Annotated
from urllib.parse import urlencode

import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.options import Json


def console(
    wanted: Annotated[str | None, typer.Argument(metavar="SESSION", help="Open this session's page.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the link, and open no browser.")] = False,
    as_json: Json = False,
) -> None:
    """The link signs one browser in with this terminal's key. It works once, within two minutes."""
    client = connect()
    query = {"next": f"/console/sessions/{sessions.find(client, wanted).id}"} if wanted else {}
    query["ticket"] = client.post("/console/tickets", {})["ticket"]
    link = f"{client.url}/console/sign-in?{urlencode(query)}"
    output.answer({"url": link}, link, as_json=as_json)
    if not (only_print or as_json or (sys.stdout.isatty() and webbrowser.open(link))):
        output.note("Open this link in a browser. It works once, within two minutes.")
