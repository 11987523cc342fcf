"""What a server needs in order to join a cluster."""

import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from corral.cluster.settings import Cluster, Role
from corral.domain.errors import Misconfigured
from corral.vault import sealing

TOKEN_VARIABLE = "CORRAL_CLUSTER_TOKEN"
SHORTEST_TOKEN = 16

_REACHABLE = re.compile(r"https?://(?!0\.0\.0\.0|\[::\])([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?/?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Seat:
    """A node's place in its cluster."""

    role: Role
    name: str
    url: str
    token: str
    database: str
    temporal: str
    settings: Cluster


def take_seat(
    role: Role,
    settings: Cluster,
    database: str | None,
    has_blobs: bool,
    data: Path,
    url: str,
    environ: Mapping[str, str],
) -> Seat:
    """Names all that is missing at once."""
    token = environ.get(TOKEN_VARIABLE, "").strip()
    is_reachable = role != "hands" or _REACHABLE.fullmatch(url)
    needs = {
        "PostgreSQL: set `database` or CORRAL_DATABASE": database,
        "Temporal: set `cluster.temporal`": settings.temporal,
        "a store for blobs that all nodes reach: set `blobs`": has_blobs,
        f"the same sealing key on every node: set {sealing.VARIABLE}": environ.get(sealing.VARIABLE),
        f"a shared secret of {SHORTEST_TOKEN} characters or more: set {TOKEN_VARIABLE}": len(token) >= SHORTEST_TOKEN,
        "an address at which other nodes reach it: pass --advertise http://HOST:PORT": is_reachable,
    }
    if missing := [need for need, met in needs.items() if not met]:
        raise Misconfigured("\n- ".join([f"--role {role} needs:", *missing]))
    assert database and settings.temporal
    # It goes with the data folder, so a node that is restarted finds its sandboxes.
    if not (name_file := data / "node-name").exists() or not name_file.read_text():
        name_file.write_text(f"{role}-{secrets.token_hex(6)}")
    proof = hashlib.sha256(os.fsencode(token)).hexdigest()  # Not every character can go into a header.
    return Seat(role, name_file.read_text(), url.rstrip("/"), proof, database, settings.temporal, settings)
