from functools import partial

import pytest
from sqlalchemy import text

from corral.cluster import sealing_key
from corral.domain.errors import Misconfigured
from corral.store import ANY_WORKSPACE, keys
from corral.vault import Sealer, rotation, sealing


async def test_the_clusters_key_follows_a_rotation(store):
    async def join(*held):
        await store.write(ANY_WORKSPACE, partial(sealing_key.check, Sealer(held)))

    old, new = sealing.new_key(), sealing.new_key()
    await store.write(ANY_WORKSPACE, partial(keys.workspace_named, name=keys.DEFAULT_WORKSPACE))
    await join(old)
    await join(new, old)
    with pytest.raises(Misconfigured):
        await join(new)

    await rotation.rotate_variable(store, {sealing.VARIABLE: sealing.written([new, old]).decode()})
    await join(new)
    with pytest.raises(Misconfigured):
        await join(old)


async def test_the_first_node_needs_the_key_of_the_secrets_that_are_there(store):
    async def join(sealer):
        await store.write(ANY_WORKSPACE, partial(sealing_key.check, sealer))

    right, other = Sealer([sealing.new_key()]), Sealer([sealing.new_key()])
    await store.write(ANY_WORKSPACE, partial(keys.workspace_named, name=keys.DEFAULT_WORKSPACE))
    await store.write("wrkspc_one", lambda tx: right.keep(tx, "credential", b"token"))
    with pytest.raises(Misconfigured, match="opens none of the secrets"):
        await join(other)
    await join(right)

    await store.write(ANY_WORKSPACE, lambda tx: tx.run(text("DELETE FROM secrets")))  # As for a key that is lost.
    await join(other)
