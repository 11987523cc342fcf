import os
import time

import pytest

from corral.blobs import Blobs
from corral.blobs.folder import GRACE_SECONDS
from corral.domain.errors import NotFound


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "blobs")


def age(tmp_path):
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, time.time() - 2 * GRACE_SECONDS))


async def test_equal_bytes_are_stored_once_and_only_for_their_workspace(blobs, tmp_path):
    digest = await blobs.put("one", b"data")
    assert await blobs.put("one", b"data") == digest
    assert await blobs.get("one", digest) == b"data"
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == 1
    for workspace, name in (("two", digest), ("two", f"../one/{digest[:2]}/{digest}")):
        with pytest.raises(NotFound):
            await blobs.get(workspace, name)


async def test_collection_spares_what_is_used_new_or_written_again(blobs, tmp_path):
    used, unused, rewritten = [await blobs.put("one", data) for data in (b"used", b"unused", b"rewritten")]
    age(tmp_path)
    as_of = time.time()
    new = await blobs.put("one", b"new")
    await blobs.put("one", b"rewritten")
    assert await blobs.collect("one", {used}, as_of) == 1
    assert [await blobs.get("one", digest) for digest in (used, new, rewritten)] == [b"used", b"new", b"rewritten"]
    with pytest.raises(NotFound):
        await blobs.get("one", unused)
