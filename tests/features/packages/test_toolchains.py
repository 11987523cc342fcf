import pytest

from corral import settings
from corral.domain.errors import Misconfigured
from corral.features.packages.doctor import diagnose
from corral.net import Network
from corral.sandbox.bubblewrap import Bubblewrap
from tests.features.packages.support import sh
from tests.support.server import NO_REGISTRIES, Corral


def test_a_toolchain_is_on_the_path_read_only_and_hides_the_data_folder(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/cc").write_text('#!/bin/sh\necho "own $FLAVOUR"\n')
    (tmp_path / "tools/cc").chmod(0o755)
    config = f'[toolchains.own]\npath = "{tmp_path}"\nbin = ["tools"]\nvariables = {{ FLAVOUR = "cc" }}\n'
    with Corral(tmp_path, config) as corral:
        result = sh(corral.session(), f"cc; ls -A {corral.data}; touch {tmp_path}/x")
    assert result.startswith("own cc\ntouch: ")
    assert "Read-only file system" in result


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('path = "tools"', "must be an absolute path"),
        ('path = "/"', "would cover the sandbox's own"),
        ('path = "/no/such/folder"', "is not a folder"),
        ('path = "/usr/share"', "bin: bin must be the relative path of a folder"),
        ('path = "/usr/share"\nbin = ["../bin"]', "must be the relative path"),
    ],
)
def test_a_bad_toolchain_is_refused(tmp_path, table, words):
    (tmp_path / "corral.toml").write_text(f"[toolchains.own]\n{table}\n")
    with pytest.raises(Misconfigured, match=f"toolchains.own.*{words}"):
        settings.load(tmp_path / "corral.toml")


def test_doctor_finds_a_toolchain_that_sandboxes_cannot_read(tmp_path):
    (tmp_path / "open/bin").mkdir(parents=True)
    (tmp_path / "shut/bin").mkdir(mode=0, parents=True)
    tables = "".join(f'[toolchains.{name}]\npath = "{tmp_path / name}"\n' for name in ("open", "shut"))
    (tmp_path / "corral.toml").write_text(tables + NO_REGISTRIES)
    loaded = settings.load(tmp_path / "corral.toml")
    checks = {check.name: check.ok for check in diagnose(loaded, Bubblewrap(), loaded.limits, Network(loaded.egress))}
    assert (checks["toolchain open"], checks["toolchain shut"]) == (True, False)
