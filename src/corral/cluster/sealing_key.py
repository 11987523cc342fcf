"""Keeps out a node whose sealing key is not the cluster's. It would seal secrets that no other node could open."""

from corral.domain.errors import Misconfigured
from corral.store import Tx, keys, secrets, tables
from corral.vault import Sealer, sealing

_SAMPLE = "cluster"


def check(sealer: Sealer, tx: Tx) -> None:
    """The first node leaves a sample for the others to open. A rotation reseals it with the other secrets."""
    tx = keys.inside(tx, keys.DEFAULT_WORKSPACE)
    sample = sealer.seal(b"", secrets.purpose(tx.workspace_id, _SAMPLE))
    tx.insert_new(tables.secrets, owner_id=_SAMPLE, sealed=sample)
    try:
        sealer.recall(tx, _SAMPLE)
    except Misconfigured:
        raise Misconfigured(
            f"{sealing.VARIABLE} does not hold this cluster's key. Give this node the value that the others have. "
            "To change the key, or if it is lost, see docs/cluster.md."
        ) from None
