"""Files that hold other files: bundles, skills and backups, and the values that are sealed in them."""

import hashlib
import io
import json
import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from corral.domain.errors import Invalid, Misconfigured
from corral.features.skills import archive as skills
from corral.store import transfer
from corral.upkeep import archive as backups
from corral.vault import Sealer
from corral.worktree import bundles
from tests.fuzz.damage import fuzzed


def zipped(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


@fuzzed(
    bundles.Header("src/a.py", size=2).line() + b"hi" + bundles.Header("old", "absent").line(),
    bundles.Header("link", "link", 4).line() + b"a.py",
    bundles.Header("huge", size=2**64).line(),
    words=['"../a"', '"/a"', '"a//b"', '"\\udc80"', '"link"', '"absent"'],
)
def test_a_bundle_names_only_paths_inside_its_directory(data):
    bundle = io.BytesIO(data)
    with suppress(Invalid):
        for header in bundles.headers(bundle):
            assert os.path.normpath(f"/top/{header.path}") == f"/top/{header.path}"
            assert len(bundles.take(bundle, header.size)) == header.size


SKILL = {"tax/SKILL.md": "---\ndescription: Taxes\n---\nAdd.", "tax/bin/é.sh": "#!/bin/sh"}


@fuzzed(zipped(SKILL), zipped(SKILL, zipfile.ZIP_DEFLATED), words=[b"PK\x01\x02", b"PK\x06\x06", b"PK\x06\x07", "../"])
def test_a_zip_of_a_skill_is_repacked_or_refused(data):
    with suppress(Invalid):
        packed = skills.pack([skills.Member("tax.zip", data)])
        assert skills.pack([skills.Member("again.zip", packed.zip)]) == packed


ROWS = b"the database"
MANIFEST = json.dumps(
    {"layout": 1, "format": "0001", "version": "1", "taken_at": "2030-01-01T00:00:00Z", "sessions": 1, "blobs": 0}
    | {"lost": [], "checksums": {transfer.FILE: hashlib.sha256(ROWS).hexdigest()}}
)


def read_backup(content):
    with tempfile.TemporaryDirectory() as folder:
        try:
            reader = backups.Reader(io.BytesIO(content), Path("old.zip"))
        except Invalid as error:
            assert error.message.startswith("old.zip is ")
        else:
            reader.save_database(saved := Path(folder, "saved"))
            assert saved.read_bytes() == ROWS


@fuzzed(*(zipped({transfer.FILE: ROWS, "backup.json": MANIFEST}, method) for method in (0, zipfile.ZIP_DEFLATED)))
def test_a_damaged_backup_is_refused_or_whole(data):
    read_backup(data)


@fuzzed(MANIFEST)
def test_a_backup_with_any_manifest_is_refused_or_whole(data):
    read_backup(zipped({transfer.FILE: ROWS, "backup.json": data}))


SEALER = Sealer([bytes(32)])


@fuzzed(SEALER.seal(b"plain", "purpose"), SEALER.seal(b"plain", "purpose")[:6])
def test_a_sealed_value_opens_unchanged_or_not_at_all(data):
    with suppress(Misconfigured):
        assert SEALER.open(data, "purpose") == b"plain"
