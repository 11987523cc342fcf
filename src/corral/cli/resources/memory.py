"""Memory stores, as commands name them."""

from collections.abc import Sequence
from urllib.parse import quote

from corral.cli import output
from corral.cli.client import Client, blaming
from corral.cli.failure import Usage
from corral.domain.json import JsonObject

STORES = "/v1/memory_stores"


def find(client: Client, name: str) -> JsonObject | None:
    """By id, or else the oldest of that name: commands that each made one at the same moment then agree."""
    if name.startswith("memstore_"):
        return client.get(f"{STORES}/{quote(name, safe='')}")
    return next(reversed(list(client.each(STORES, {"name": name, "limit": 100}))), None)


def named(client: Client, name: str) -> JsonObject:
    if store := name and find(client, name):
        return store
    ways = "`corral memory ls` lists them, and `corral run --memory NAME` makes one."
    raise Usage(f"There is no memory store named {name!r}. {ways}")


def resources(client: Client, names: Sequence[str]) -> list[JsonObject]:
    """The session resources that mount these stores. A name that no store has makes a new one."""
    store_ids = dict.fromkeys((find(client, name) or _create(client, name))["id"] for name in names)
    return [{"type": "memory_store", "memory_store_id": store_id} for store_id in store_ids]


def _create(client: Client, name: str) -> JsonObject:
    with blaming(f"--memory {name[:80]!r}"):
        made = client.post(STORES, {"name": name})
    if (first := find(client, name)) and first["id"] != made["id"]:
        client.delete(f"{STORES}/{made['id']}")
        return first
    output.note(f"Made the memory store {name}.")
    return made
