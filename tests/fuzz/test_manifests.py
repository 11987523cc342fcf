"""The manifest of a checkpoint, which only the server writes."""

import asyncio
import tempfile
from pathlib import Path

from corral.blobs import Blobs
from corral.blobs.packs import Packer
from corral.blobs.shelf import name_of
from corral.domain.errors import CorralError
from corral.sandbox.snapshots import manifest
from corral.sandbox.snapshots.snapshot import EMPTY, Entry
from tests.fuzz.damage import fuzzed


def checkpoint():
    packer = Packer({})
    entries = {"/workspace/a": Entry("file", 0o644, 2, pieces=((0, packer.add(b"hi")),))}
    return manifest.seal(EMPTY, entries, entries, packer)


BLOB, SNAPSHOT = checkpoint()


@fuzzed(BLOB)
def test_a_manifest_that_was_damaged_on_disk_is_refused_or_whole(data):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "workspace", name_of(SNAPSHOT.digest))).parent.mkdir(parents=True)
        path.write_bytes(data)
        try:
            assert asyncio.run(manifest.load(Blobs(folder), "workspace", SNAPSHOT.digest)) == SNAPSHOT
        except CorralError as error:
            assert SNAPSHOT.digest in error.message
