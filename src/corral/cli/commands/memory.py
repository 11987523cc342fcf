from itertools import islice
from typing import Annotated

import typer

from corral.cli import output, units
from corral.cli.client import Client
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.failure import Usage
from corral.cli.options import Json
from corral.cli.resources import memory as stores
from corral.cli.text import short_id
from corral.domain.json import JsonObject

memory = typer.Typer()

_RECENT = 20

Store = Annotated[str, typer.Argument(metavar="STORE", help="A name or an id.")]


@memory.command("ls")
def ls(store: Annotated[str | None, typer.Argument(metavar="STORE")] = None, as_json: Json = False) -> None:
    """List the stores, or the files in one."""
    client = connect()
    if store is None:
        found = list(client.each(stores.STORES, {"limit": 100}))
        rows = ([each["name"], each["id"], units.age(each["created_at"]), each["description"]] for each in found)
        none = "There are no memory stores yet. `corral run --memory NAME` makes one."
        layout.print_list(found, ("NAME", "ID", "MADE", "DESCRIPTION"), rows, if_none=none, as_json=as_json)
        return
    found = list(client.each(f"{_route(client, store)}/memories", {"limit": 100}))
    rows = ([each["path"], f"{each['content_size_bytes']:,}", units.age(each["updated_at"])] for each in found)
    layout.print_list(
        found, ("PATH", "BYTES", "CHANGED"), rows, if_none=f"{store} is empty.", as_json=as_json, whole=True
    )


@memory.command("cat", hidden=True)
@memory.command("show")
def show(
    store: Store,
    wanted: Annotated[str | None, typer.Argument(metavar="PATH | VERSION", help="Default: every file.")] = None,
    as_json: Json = False,
) -> None:
    """Print a file, one of its versions, or the whole store."""
    client = connect()
    route = _route(client, store)
    if wanted is None:
        found = list(client.each(f"{route}/memories", {"view": "full"}))
        text = "\n\n".join(f"==> {each['path']} <==\n{each['content'].rstrip()}" for each in found)
        output.answer(found, text, as_json=as_json)
        return
    if wanted.startswith("memver_") and wanted.removeprefix("memver_").isalnum():
        one = client.get(f"{route}/memory_versions/{wanted}")
    else:
        one = client.get(f"{route}/memories/{_memory_id(client, route, wanted)}")
    if one["content"] is None:
        output.note("That version was redacted." if one["redacted_at"] else "That version is the file's deletion.")
    output.answer(one, (one["content"] or "").removesuffix("\n"), as_json=as_json)


@memory.command("history")
def history(
    store: Store,
    path: Annotated[str | None, typer.Argument(metavar="PATH", help="Only this file.")] = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help=f"List all, not the latest {_RECENT}.")] = False,
    as_json: Json = False,
) -> None:
    """List who changed what, newest first."""
    client = connect()
    route = _route(client, store)
    only = {"memory_id": _memory_id(client, route, path, or_deleted=True)} if path else {}
    versions = client.each(f"{route}/memory_versions", {"limit": 100, **only})
    found = list(versions if everything else islice(versions, _RECENT))
    rows = (
        [each["id"], units.age(each["created_at"]), _author(each), each["operation"], each["path"] or "(redacted)"]
        for each in found
    )
    headings = "VERSION", "WHEN", "BY", "CHANGE", "PATH"
    layout.print_list(found, headings, rows, if_none=f"{store} has no history yet.", as_json=as_json, whole=True)
    if next(versions, None):
        output.note("There are older versions. --all lists them too.")


def _route(client: Client, name: str) -> str:
    return f"{stores.STORES}/{stores.named(client, name)['id']}"


def _memory_id(client: Client, route: str, path: str, *, or_deleted: bool = False) -> str:
    path = f"/{path.lstrip('/')}"
    for each in client.each(f"{route}/memories", {"limit": 100, "path_prefix": path[: path.rindex("/") + 1]}):
        if each["path"] == path:
            return str(each["id"])
    for each in client.each(f"{route}/memory_versions", {"limit": 100, "operation": "deleted"}) if or_deleted else ():
        if each["path"] == path:
            return str(each["memory_id"])
    raise Usage(f"That store has no file {path}. `corral memory ls STORE` lists its files.")


def _author(version: JsonObject) -> str:
    actor = version["created_by"] or {}
    return str(short_id(actor.get("session_id", "")) or actor.get("api_key_id", "-"))
