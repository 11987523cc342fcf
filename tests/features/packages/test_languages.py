import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from corral.features.packages import survey
from corral.features.packages.cargo import Cargo
from corral.features.packages.go import Go
from corral.features.packages.host_tools import HostTools
from tests.features.packages.support import errors, session_with, sh
from tests.support.registries import PASSWORD, Mirror

GEM = """
require "rubygems/package"
spec = Gem::Specification.new("gravel", "1.0") { |s| s.summary, s.authors, s.files = "x", ["x"], ["lib/gravel.rb"] }
Gem::Package.build(spec, true)
File.binwrite("specs", Marshal.dump([["gravel", spec.version, "ruby"]]))
File.binwrite("none", Marshal.dump([]))
File.binwrite("spec", Zlib::Deflate.deflate(Marshal.dump(spec)))
"""


def add_gem(mirror, folder):
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/gravel.rb").write_text('puts "from ruby"')
    subprocess.run(["ruby", "-rzlib", "-e", GEM], cwd=folder, check=True, capture_output=True)
    for name, source in (("specs", "specs"), ("latest_specs", "specs"), ("prerelease_specs", "none")):
        mirror.pages["mirror", f"/gems/{name}.4.8.gz"] = gzip.compress((folder / source).read_bytes())
    mirror.pages["mirror", "/gems/quick/Marshal.4.8/gravel-1.0.gemspec.rz"] = (folder / "spec").read_bytes()
    mirror.redirect("/gems/gems/gravel-1.0.gem", "gems", (folder / "gravel-1.0.gem").read_bytes())


def add_module(mirror):
    module, archive = b"module code.test/gopher\n", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("code.test/gopher@v1.0.0/go.mod", module)
        files.writestr("code.test/gopher@v1.0.0/cmd/gopher/main.go", 'package main\nfunc main() { println("from go") }')
    pages = {"list": b"v1.0.0\n", "v1.0.0.info": b'{"Version":"v1.0.0"}', "v1.0.0.mod": module}
    for name, page in pages.items():
        mirror.pages["mirror", f"/go/code.test/gopher/@v/{name}"] = page
    mirror.redirect("/go/code.test/gopher/@v/v1.0.0.zip", "modules", archive.getvalue())


def add_crate(mirror):
    sources = {
        "Cargo.toml": '[package]\nname = "rusty"\nversion = "1.0.0"',
        "src/main.rs": 'fn main() { println!("from rust") }',
    }
    with tarfile.open(mode="w:gz", fileobj=(archive := io.BytesIO())) as files:
        for name, text in sources.items():
            (entry := tarfile.TarInfo(f"rusty-1.0.0/{name}")).size = len(text)
            files.addfile(entry, io.BytesIO(text.encode()))
    checksum = hashlib.sha256(archive.getvalue()).hexdigest()
    release = {"name": "rusty", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    mirror.pages["mirror", "/crates/config.json"] = json.dumps({"dl": mirror.url("mirror", "/crates/files")}).encode()
    mirror.pages["mirror", "/crates/ru/st/rusty"] = json.dumps(release).encode()
    mirror.redirect("/crates/files/rusty/1.0.0/download", "crates", archive.getvalue())


@pytest.fixture(scope="module")
def rust():
    fetched = Path(__file__).parents[3] / ".tools" / "rust" / "bin" / "rustc"
    return subprocess.check_output([fetched if fetched.exists() else "rustc", "--print", "sysroot"], text=True).strip()


def test_gos_settings_reach_a_sandbox_whole_but_for_passwords(tmp_path):
    proxies = f"file:///srv/go,https://me:{PASSWORD}@one.test|https://two.test,direct"
    checksums = f"sums.test+key https://me:{PASSWORD}@sums.test"
    host = {"HOME": str(tmp_path), "GOPROXY": proxies, "GOSUMDB": checksums, "GOPRIVATE": "own.test"}
    registries = survey.ask(Go(), HostTools(host, ()))
    assert [index.host for index in registries.indexes] == ["one.test", "two.test", "sums.test"]
    assert registries.files["go.env"].decode().splitlines() == [
        "GOPROXY=https://one.test|https://two.test,direct",
        "GONOPROXY=own.test",
        "GOSUMDB=sums.test+key https://sums.test",
        "GONOSUMDB=own.test",
    ]


def test_cargos_mirror_is_found_as_cargo_finds_it_and_broken_settings_are_named(tmp_path, rust):
    def asked(settings):
        (tmp_path / "config").write_text(settings)
        return survey.ask(Cargo(), HostTools({"CARGO_HOME": str(tmp_path)}, [f"{rust}/bin"]))

    chain = (
        '[source]\ncrates-io.replace-with = "a"\na.replace-with = "b"\n[registries.b]\nindex = "sparse+https://b.test/"'
    )
    assert [index.url for index in asked(chain).indexes] == ["https://b.test/"]
    assert "could not be read" in asked("source = 1").trouble


def test_rust_ruby_and_go_packages_come_from_the_hosts_mirrors_and_wherever_those_redirect(tmp_path, rust):
    toolchain = "" if rust == "/usr" else f'[toolchains.rust]\npath = "{rust}"\n'
    with Mirror(tmp_path / "mirror") as mirror:
        add_gem(mirror, tmp_path / "gem")
        add_module(mirror)
        add_crate(mirror)
        with mirror.corral(tmp_path, mirror.config('managers = ["cargo", "gem", "go"]') + toolchain) as corral:
            session = session_with(
                corral, cargo=["rusty@1.0.0"], gem=["gravel:1.0"], go=["code.test/gopher/cmd/gopher"]
            )
            said = sh(session, "rusty; ruby -rgravel -rjson -e ''; gopher 2>&1; cat /etc/xdg/*")
            assert not errors(session)
    assert said.startswith("from rust\nfrom ruby\nfrom go\n") and PASSWORD not in said
