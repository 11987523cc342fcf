from functools import partial

import pytest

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
