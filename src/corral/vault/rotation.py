"""Replaces the sealing key. At every moment each secret's key is at hand, so a crash only means running it again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from corral.blobs import durable
from corral.domain.errors import Misconfigured
from corral.store import ANY_WORKSPACE, Store, Tx, sealed
from corral.vault import sealing
from corral.vault.sealing import FILE, VARIABLE, Sealer

RETIRED = "sealing.key.retired"

_BATCH = 200


@dataclass(frozen=True, slots=True)
class Rotation:
    resealed: int
    unreadable: int
    """Values that none of the keys opens. They are left as they are."""
    retired: Path | None = None


async def rotate_file(store: Store, data: Path) -> Rotation:
    """No server may be running on `data`: it would go on sealing with the old key."""
    path, retired = data / FILE, data / RETIRED
    old = sealing.keys_from(path)
    new = sealing.new_key()
    _replace(path, [new, *old])
    resealed, unreadable = await _reseal(store, Sealer([new, *old]))
    # Backups need the old keys, and so would the real database, had this run been pointed at another.
    earlier = sealing.keys_from(retired) if retired.exists() else []
    _replace(retired, list(dict.fromkeys([*old, *earlier])))
    _replace(path, [new])
    return Rotation(resealed, unreadable, retired)


async def rotate_variable(store: Store, environ: Mapping[str, str]) -> Rotation:
    """Servers may be running, once all of them have the same keys."""
    keys = sealing.keys_in(environ[VARIABLE], VARIABLE)
    if len(keys) < 2:
        raise Misconfigured(
            f"The key is in {VARIABLE}, which only you can change. Make a key with `openssl rand -base64 32`, "
            "set the variable to NEW,OLD here and on every server, and run this again."
        )
    return Rotation(*await _reseal(store, Sealer(keys)))


async def _reseal(store: Store, sealer: Sealer) -> tuple[int, int]:
    def batch(tx: Tx, places: Sequence[sealed.Place]) -> list[bool]:
        done = []
        for place in places:
            if (value := sealed.lock(tx, place)) is None or sealer.is_current(value):
                continue
            try:
                plain = sealer.open(value, place.purpose)
            except Misconfigured:
                done.append(False)
            else:
                sealed.replace(tx, place, sealer.seal(plain, place.purpose))
                done.append(True)
        return done

    places, counts = await store.read(ANY_WORKSPACE, sealed.everywhere), Counter[bool]()
    for first in range(0, len(places), _BATCH):
        counts.update(await store.write(ANY_WORKSPACE, partial(batch, places=places[first : first + _BATCH])))
    return counts[True], counts[False]


def _replace(path: Path, keys: Sequence[bytes]) -> None:
    # Under sudo, the server's own user must still be able to read it.
    durable.write(path, sealing.written(keys), mode=0o600, owned_like=path.with_name(FILE))
