import getpass
import sys
from typing import Annotated

import typer

from corral.cli import connection, output, places
from corral.cli.failure import Usage
from corral.cli.options import Config, Data, Json
from corral.cli.resources import secrets as store
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

secrets = typer.Typer()

_MOST_BYTES = 16_384

Name = Annotated[str, typer.Argument(metavar="NAME", help="The variable's name in the sandbox.")]


@secrets.command("set")
def set_secret(
    name: Name,
    hosts: Annotated[
        list[str] | None, typer.Option("--host", metavar="HOST", help="A host that may receive it. Repeat for more.")
    ] = None,
    body: Annotated[
        bool | None, typer.Option("--body/--no-body", help="Put it into request bodies too, and not only headers.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Store a secret, or replace it. The value comes from stdin."""
    client = connection.connect()
    old = next(store.stored(client, name), None)
    if not (old or hosts):
        raise Usage(f"Say who may receive it, as in `corral secrets set {name} --host api.example.com`.")
    secret = store.save(client, old, name, _value(name), hosts or [], body)
    output.note(f"Stored {name} for {', '.join(secret.hosts)}. `corral run --secret {name}` lets a session use it.")
    output.answer(_as_json(secret), "", as_json=as_json)


@secrets.command()
def ls(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None, as_json: Json = False) -> None:
    """List the secrets and their hosts. Values cannot be read back."""
    client = connection.connect()
    found = sorted(store.stored(client), key=lambda each: each.name) if name is None else [store.find(client, name)]
    width = max((len(each.name) for each in found), default=0)
    lines = [f"{each.name:{width}}  {', '.join(each.hosts)}{'  (also in bodies)' * each.in_body}" for each in found]
    if not found and not as_json:
        output.note("There are no secrets yet. `corral secrets set NAME --host HOST` stores one.")
    output.answer([_as_json(each) for each in found], "\n".join(lines), as_json=as_json)


@secrets.command()
def rm(name: Name, as_json: Json = False) -> None:
    """Erase a secret. Sessions that have it lose it."""
    store.remove(connection.connect(), name)
    output.note(f"Erased {name}.")
    output.answer({"name": name, "deleted": True}, "", as_json=as_json)


@secrets.command()
def rotate_key(data: Data = None, config: Config = None, as_json: Json = False) -> None:
    """Replace the key that seals secrets at rest, and seal them all again."""
    from corral import maintenance, settings  # Slow to import, and the other subcommands are only clients.

    if connection.remote() and data is None:
        raise Usage("This works on a data folder, and CORRAL_URL names a server. Run it there, with --data.")
    done = maintenance.rotate_sealing_key(settings.load(places.config_file(config)), data=places.data_folder(data))
    if done.unreadable:
        raise CorralError(f"Resealed {done.resealed} values, but {done.unreadable} open with none of the keys.")
    if done.retired:
        rest = f"The old key is in {done.retired}. Delete that file when no backup needs it."
    else:
        rest = "Only the first key in CORRAL_SEALING_KEY is needed now."
    output.note(f"Resealed {done.resealed} values. {rest}")
    output.answer({"resealed": done.resealed, "retired": done.retired and str(done.retired)}, "", as_json=as_json)


def _value(name: str) -> str:
    if sys.stdin.isatty():
        value = getpass.getpass(f"Value of {name}: ")
    elif len(piped := sys.stdin.buffer.read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise Usage(f"A secret may have at most {_MOST_BYTES} bytes.")
    else:
        try:
            value = piped.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeError:
            raise Usage("The value is not UTF-8 text.") from None
    if not value:
        raise Usage("The value is empty. Type it when asked, or pipe it in.")
    return value


def _as_json(secret: store.Secret) -> JsonObject:
    shown = {"name": secret.name, "hosts": secret.hosts, "body": secret.in_body, "vault_id": secret.vault_id}
    return shown | {"updated_at": secret.credential["updated_at"]}
