"""Keeps out a node whose sealing key is not the cluster's. It would seal secrets that no other node could open."""

from corral.domain.errors import Misconfigured
from corral.store import Tx, census, keys, secrets, tables
from corral.vault import Sealer, sealing

_SAMPLE = "cluster"


def check(sealer: Sealer, tx: Tx) -> None:
    """The first node leaves a sample for the others to open. A rotation reseals it with the other secrets."""
    tx = keys.inside(tx, keys.DEFAULT_WORKSPACE)
    sample = sealer.seal(b"", secrets.purpose(tx.workspace_id, _SAMPLE))
    if tx.insert_new(tables.secrets, owner_id=_SAMPLE, sealed=sample) and _is_a_stranger(sealer, tx):
        raise Misconfigured(
            f"{sealing.VARIABLE} opens none of the secrets in this database. Give it the key that sealed them: "
            f"a single server keeps that in {sealing.FILE} in its data folder. If it is lost, see docs/cluster.md."
        )
    try:
        sealer.recall(tx, _SAMPLE)
    except Misconfigured:
        raise Misconfigured(
            f"{sealing.VARIABLE} does not hold this cluster's key. Give this node the value that the others have. "
            "To change the key, or if it is lost, see docs/cluster.md."
        ) from None


def _is_a_stranger(sealer: Sealer, tx: Tx) -> bool:
    """One secret that opens is proof enough: the others may date from a key that was lost long ago."""
    opened = [
        sealer.opens(sealed, secrets.purpose(workspace_id, owner_id))
        for workspace_id, owner_id, sealed in census.sealed_secrets(tx.connection)
        if owner_id != _SAMPLE
    ]
    return bool(opened) and not any(opened)
