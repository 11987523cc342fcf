"""What a terminal's session may reach. An environment of its own holds that."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from corral.cli.client import Client, Refused
from corral.cli.failure import Usage
from corral.cli.sessions import Session
from corral.domain.json import JsonObject

_PATH = "/v1/environments"
_MARK = {"corral.source": "terminal session"}


def checked(hosts: Sequence[str] | None) -> list[str]:
    if not hosts:
        return []
    from corral.domain.resources.hosts import host_pattern  # pydantic is slow to import, and most runs name no host.

    patterns = []
    for host in hosts:
        try:
            patterns.append(host_pattern(host))
        except ValueError as error:
            raise Usage(f"--allow {host!a}: it {error}.") from None
    return list(dict.fromkeys(patterns))


def new_environment(client: Client, hosts: Sequence[str]) -> str:
    """Each session has its own, so that a host can be allowed later to that session and to no other."""
    networking = {"type": "limited", "allowed_hosts": hosts, "allow_mcp_servers": True, "allow_package_managers": True}
    config = {"type": "cloud", "networking": networking}
    return str(client.post(_PATH, {"name": "terminal", "config": config, "metadata": _MARK})["id"])


@contextmanager
def copied(session: Session) -> Iterator[str | None]:
    """An environment for a session's fork, if it has its own."""
    if not (environment := _own_environment(session)):
        yield None
        return
    copy = session.client.post(_PATH, {name: environment[name] for name in ("name", "config", "metadata")})["id"]
    with deleted_if_refused(session.client, copy):
        yield copy


@contextmanager
def deleted_if_refused(client: Client, environment_id: str) -> Iterator[None]:
    try:
        yield
    except Refused:
        client.delete(f"{_PATH}/{environment_id}")
        raise


def allow(session: Session, hosts: Sequence[str]) -> None:
    if not hosts:
        return
    if not (environment := _own_environment(session)):
        raise Usage(f"Session {session.handle} was not started by `corral run`, so --allow cannot change its network.")
    allowed = dict.fromkeys([*environment["config"]["networking"]["allowed_hosts"], *hosts])
    config = {"type": "cloud", "networking": {"type": "limited", "allowed_hosts": list(allowed)}}
    session.client.post(f"{_PATH}/{environment['id']}", {"config": config})


def delete_with_environment(session: Session) -> None:
    """The server keeps an environment that another session, such as a fork, still uses."""
    session.client.delete(session.path)
    with suppress(Refused):
        if environment := _own_environment(session):
            session.client.delete(f"{_PATH}/{environment['id']}")


def _own_environment(session: Session) -> JsonObject | None:
    environment = session.client.get(f"{_PATH}/{session.record['environment_id']}")
    return environment if _MARK.items() <= environment["metadata"].items() else None
