import asyncio
from dataclasses import replace

import pytest
from sqlalchemy import text
from starlette.datastructures import Headers

from corral.api import auth
from corral.api.auth import Keyring
from corral.domain.errors import Unauthenticated
from corral.store import ANY_WORKSPACE, keys


async def test_callers_with_one_key_share_a_read_and_a_refusal_is_not_kept(store, monkeypatch):
    key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, "team"))
    keyring, reads, read = Keyring(store, {}), [], store.read
    monkeypatch.setattr(store, "read", lambda *arguments: reads.append(arguments) or read(*arguments))

    leaving, *staying = (asyncio.create_task(keyring.identify(Headers({"x-api-key": key}))) for _ in range(50))
    await asyncio.sleep(0)
    leaving.cancel()
    assert len(set(await asyncio.gather(*staying))) == len(reads) == 1

    for _ in range(2):
        with pytest.raises(Unauthenticated):
            await keyring.identify(Headers({"x-api-key": "wrong"}))
    assert len(reads) == 3


async def test_a_key_is_vouched_for_only_while_it_is_remembered(store):
    key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, "team"))
    keyring = Keyring(store, {"fixed": "wrkspc_one"})
    stored, fixed = [await keyring.identify(Headers({"x-api-key": token})) for token in (key, "fixed")]
    assert not keyring.vouches_for(replace(fixed, role="read_only"))
    keyring.forget()
    assert keyring.vouches_for(fixed) and not keyring.vouches_for(stored)


async def test_a_revoked_key_is_refused_while_its_last_use_waits_to_be_written(store, monkeypatch):
    async def stalled(*_):
        writing.set()
        await released.wait()

    key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, "team"))
    keyring, headers, write = Keyring(store, {}), Headers({"x-api-key": key}), store.write
    writing, released = asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(auth, "REMEMBERED_SECONDS", 0)
    monkeypatch.setattr(store, "write", stalled)
    early = asyncio.create_task(keyring.identify(headers))
    await writing.wait()
    await write(ANY_WORKSPACE, lambda tx: tx.run(text("UPDATE api_keys SET revoked_at = 1")))
    with pytest.raises(Unauthenticated, match="revoked"):
        await asyncio.wait_for(keyring.identify(headers), 30)
    released.set()
    await early
