import asyncio
import hashlib
import random
import time

import pytest

from corral.blobs import GRACE_SECONDS, Blobs, Stored
from corral.blobs.bucket import Bucket
from corral.blobs.packs import Packer, Unpacker
from corral.domain.errors import Misconfigured, NotFound, Unavailable
from tests.support.postgres import free_port

NEVER = 2**40


@pytest.fixture
def bucket(s3, monkeypatch):
    for name, value in s3.environ.items():
        monkeypatch.setenv(name, value)
    return s3.new_place()


@pytest.fixture(params=["folder", "s3"])
def blobs(request, tmp_path):
    return Blobs(request.getfixturevalue("bucket") if request.param == "s3" else tmp_path / "blobs")


async def in_pieces(data, failure=None):
    for start in range(0, len(data), 300_000):
        yield data[start : start + 300_000]
    if failure:
        raise failure


async def test_equal_bytes_are_stored_once_and_only_for_their_workspace(blobs):
    digest = await blobs.put("one", b"data")
    assert await blobs.put("one", b"data") == digest
    assert await blobs.get("one", digest) == b"data"
    assert await blobs.get("one", await blobs.put("one2", b"data")) == b"data"
    assert await blobs.get("one2", await blobs.put("one2", b"")) == b""
    assert await blobs.digests("one") == {digest}
    for workspace, name in (("two", digest), ("two", f"../one/{digest[:2]}/{digest}")):
        for read in (blobs.get, blobs.stream):
            with pytest.raises(NotFound):
                await read(workspace, name)


async def test_a_large_blob_streams_in_and_is_read_whole_or_in_part(blobs, tmp_path):
    data = random.Random(1).randbytes(11 << 20)
    with pytest.raises(EOFError):
        await blobs.put_stream("one", in_pieces(data[: 2 << 20], EOFError()))
    assert not await blobs.digests("one")

    digest, size = await blobs.put_stream("one", in_pieces(data))
    assert (digest, size) == (hashlib.sha256(data).hexdigest(), len(data))
    await blobs.copy_to("one", digest, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == data
    for part in (slice(0, 1), slice(5, 5), slice(6 << 20, 7 << 20), slice(-9, None), slice(size - 2, size + 9)):
        assert await blobs.get("one", digest, part) == data[part]
    small = await blobs.put_stream("one", in_pieces(b"small"))
    assert await blobs.get("one", small.digest, slice(-4096, None)) == b"small"


async def test_pieces_come_out_of_a_pack_in_any_order(blobs):
    packer = Packer({})
    pieces = {packer.add(piece): piece for piece in (b"first", b"", b"third")}
    await blobs.put("one", packer.close())
    for order in (list(pieces), list(pieces)[::-1], list(pieces)[1:]):
        unpacker = Unpacker(blobs, "one")
        assert [await unpacker.read(packer.places[digest]) for digest in order] == [pieces[each] for each in order]


async def test_collection_spares_what_is_used_new_or_written_again(blobs):
    used, unused, rewritten = [await blobs.put("one", data) for data in (b"used", b"unused", b"rewritten")]
    next_second = int(time.time()) + 1  # S3 keeps whole seconds.
    await asyncio.sleep(next_second + 0.02 - time.time())
    new = await blobs.put("one", b"new")
    await blobs.put("one", b"rewritten")
    for dry_run in (True, False):
        assert await blobs.collect("one", {used}, next_second + GRACE_SECONDS, dry_run) == [Stored(unused, 6)]
    assert await blobs.collect("one", {used, new, rewritten}, NEVER) == []
    assert await blobs.digests("one") == {used, new, rewritten}
    assert [await blobs.get("one", digest) for digest in (used, new, rewritten)] == [b"used", b"new", b"rewritten"]
    with pytest.raises(NotFound):
        await blobs.get("one", unused)


async def test_a_blob_that_is_put_again_just_before_s3_deletes_it_is_not_lost(bucket, monkeypatch):
    writer, discard = Blobs(bucket), Bucket._discard
    digest = await writer.put("one", b"wanted again")

    async def overtaken(*arguments):
        await writer.put("one", b"wanted again")
        await discard(*arguments)

    monkeypatch.setattr(Bucket, "_discard", overtaken)
    await asyncio.gather(*(Blobs(bucket).collect("one", set(), NEVER) for _ in range(2)))
    await writer.collect("one", {digest}, NEVER)
    assert await writer.get("one", digest) == b"wanted again"
    assert await writer.get("one", digest, slice(7, 12)) == b"again"


@pytest.mark.parametrize(
    ("place", "changes", "cause"),
    [
        ("s3://absent/prefix", {}, "NoSuchBucket"),
        ("s3://corral", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "SignatureDoesNotMatch"),
        ("s3://corral", {"AWS_ENDPOINT_URL": "localhost"}, "AWS_ENDPOINT_URL must be"),
        ("s3://me:hunter2@corral", {}, "s3://bucket/prefix"),
        ("gs://corral", {}, "s3://bucket/prefix"),
        (f"{__file__}/blobs", {}, "Not a directory"),
    ],
)
async def test_a_place_that_cannot_be_used_is_named_with_its_setting(bucket, monkeypatch, place, changes, cause):
    for name, value in changes.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Misconfigured, match=f"^blobs = .*{cause}") as refusal:
        await Blobs.open(place)
    assert "hunter2" not in refusal.value.message and "\n" not in refusal.value.message


def test_missing_credentials_are_named(bucket):
    with pytest.raises(OSError, match="Set AWS_ACCESS_KEY_ID"):
        Bucket(bucket, {})


async def test_while_s3_is_away_a_retry_may_work(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    blobs = Blobs(bucket)
    attempts = blobs.put("one", b"data"), blobs.get("one", "0" * 64), Blobs.open(bucket)
    failures = await asyncio.gather(*attempts, return_exceptions=True)
    assert [type(each) for each in failures] == [Unavailable, Unavailable, Misconfigured]
    assert all("S3 cannot be reached" in each.message for each in failures)
