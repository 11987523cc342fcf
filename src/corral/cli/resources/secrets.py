"""The terminal's secrets. Each has a vault of its own, so that a session gets only those that it names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from corral.cli.client import Client, Refused
from corral.cli.failure import Usage
from corral.cli.sessions import Session
from corral.domain.json import JsonObject

_PATH = "/v1/vaults"
_MARK = {"corral.source": "secret"}
_NAME = "corral.name"
_KIND = "environment_variable"


@dataclass(frozen=True)
class Secret:
    credential: JsonObject

    @property
    def name(self) -> str:
        return str(self.credential["auth"]["secret_name"])

    @property
    def vault_id(self) -> str:
        return str(self.credential["vault_id"])

    @property
    def hosts(self) -> list[str]:
        return list(self.credential["auth"]["networking"].get("allowed_hosts", []))

    @property
    def in_body(self) -> bool:
        return bool(self.credential["auth"]["injection_location"]["body"])


def stored(client: Client, name: str | None = None) -> Iterator[Secret]:
    for vault in _vaults(client, name):
        credentials = client.each(f"{_PATH}/{vault['id']}/credentials", {})
        yield from (Secret(each) for each in credentials if each["auth"]["type"] == _KIND)


def find(client: Client, name: str) -> Secret:
    if secret := next(stored(client, name), None):
        return secret
    raise _missing(name)


def require_held(session: Session, wanted: Sequence[Secret]) -> None:
    if lacking := [secret.name for secret in wanted if secret.vault_id not in session.record["vault_ids"]]:
        raise Usage(f"Session {session.handle} was started without {lacking[0]}, and cannot be given it now.")


def save(client: Client, old: Secret | None, name: str, value: str, hosts: Sequence[str], body: bool | None) -> Secret:
    """What is not given stays as it is in `old`."""
    auth: JsonObject = {"type": _KIND, "secret_value": value}
    if hosts:
        auth["networking"] = {"type": "limited", "allowed_hosts": list(hosts)}
    if body is not None or not old:
        auth["injection_location"] = {"header": True, "body": bool(body)}
    if old:
        return _post(client, f"{_PATH}/{old.vault_id}/credentials/{old.credential['id']}", auth)
    vault = client.post(_PATH, {"display_name": name, "metadata": _MARK | {_NAME: name}})
    try:
        return _post(client, f"{_PATH}/{vault['id']}/credentials", auth | {"secret_name": name})
    except Usage:
        client.delete(f"{_PATH}/{vault['id']}")
        raise


def remove(client: Client, name: str) -> None:
    if not (vaults := list(_vaults(client, name))):
        raise _missing(name)
    for vault in vaults:
        client.delete(f"{_PATH}/{vault['id']}")


def _vaults(client: Client, name: str | None) -> Iterator[JsonObject]:
    if name is not None and not (name.isascii() and name.isidentifier() and len(name) <= 255):
        # It is not quoted, because it may be NAME=VALUE.
        raise Usage("A secret's name is that of a variable, such as GITHUB_TOKEN. Its value comes from stdin.")
    marks = _MARK | ({} if name is None else {_NAME: name})
    return client.each(_PATH, {f"metadata[{key}]": value for key, value in marks.items()} | {"limit": "100"})


def _post(client: Client, path: str, auth: JsonObject) -> Secret:
    try:
        return Secret(client.post(path, {"auth": auth}))
    except Refused as error:
        if error.http_status == 400:
            raise Usage(error.message.replace(f"auth.{_KIND}.", "").replace("networking.limited.", "")) from None
        raise


def _missing(name: str) -> Usage:
    return Usage(f"There is no secret {name}. `corral secrets set {name} --host HOST` stores one.")
