import base64

import pytest

from corral.domain.errors import Misconfigured
from corral.vault import Sealer


def test_the_key_file_is_private_and_survives_a_restart(tmp_path):
    sealed = Sealer.load(tmp_path, {}).seal(b"secret", "row")
    assert b"secret" not in sealed
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [("sealing.key", 0o600)]
    assert Sealer.load(tmp_path, {}).open(sealed, "row") == b"secret"


def test_a_key_from_the_environment_leaves_no_file(tmp_path):
    environ = {"CORRAL_SEALING_KEY": base64.b64encode(b"k" * 32).decode()}
    assert Sealer([b"k" * 32]).open(Sealer.load(tmp_path, environ).seal(b"secret", "row"), "row") == b"secret"
    assert not list(tmp_path.iterdir())


def test_sealed_data_opens_only_with_its_key_and_for_its_purpose():
    sealed = Sealer([b"a" * 32]).seal(b"secret", "row")
    assert Sealer([b"b" * 32, b"a" * 32]).open(sealed, "row") == b"secret"
    for key, purpose in ((b"b" * 32, "row"), (b"a" * 32, "another row")):
        with pytest.raises(Misconfigured):
            Sealer([key]).open(sealed, purpose)


@pytest.mark.parametrize("key", ["short", "not base64!", base64.b64encode(b"k" * 16).decode()])
def test_a_bad_key_is_named_and_not_shown(tmp_path, key):
    with pytest.raises(Misconfigured, match="CORRAL_SEALING_KEY must hold 32 bytes") as refusal:
        Sealer.load(tmp_path, {"CORRAL_SEALING_KEY": key})
    assert key not in refusal.value.message
