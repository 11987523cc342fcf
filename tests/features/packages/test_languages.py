import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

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
    mirror.pages["mirror", "/gems/gems/gravel-1.0.gem"] = (folder / "gravel-1.0.gem").read_bytes()


def add_module(mirror):
    module, archive = b"module code.test/gopher\n", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("code.test/gopher@v1.0.0/go.mod", module)
        files.writestr("code.test/gopher@v1.0.0/main.go", 'package main\nfunc main() { println("from go") }')
    pages = {"list": b"v1.0.0\n", "v1.0.0.info": b'{"Version":"v1.0.0"}', "v1.0.0.mod": module}
    for name, page in (pages | {"v1.0.0.zip": archive.getvalue()}).items():
        mirror.pages["mirror", f"/go/code.test/gopher/@v/{name}"] = page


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
    mirror.pages["mirror", "/crates/config.json"] = json.dumps({"dl": mirror.url("crates", "/files")}).encode()
    mirror.pages["mirror", "/crates/ru/st/rusty"] = json.dumps(release).encode()
    mirror.pages["crates", "/files/rusty/1.0.0/download"] = archive.getvalue()


def test_rust_ruby_and_go_packages_come_from_the_hosts_mirrors(tmp_path):
    rust = subprocess.run(["rustc", "--print", "sysroot"], check=True, capture_output=True, text=True).stdout.strip()
    toolchain = "" if rust == "/usr" else f'[toolchains.rust]\npath = "{rust}"\n'
    with Mirror(tmp_path / "mirror") as mirror:
        add_gem(mirror, tmp_path / "gem")
        add_module(mirror)
        add_crate(mirror)
        with mirror.corral(tmp_path, mirror.config('managers = ["cargo", "gem", "go"]') + toolchain) as corral:
            session = session_with(corral, cargo=["rusty@1.0.0"], gem=["gravel:1.0"], go=["code.test/gopher"])
            said = sh(session, "rusty; ruby -rgravel -rjson -e ''; gopher 2>&1; cat /etc/xdg/*")
            assert not errors(session)
    assert said.startswith("from rust\nfrom ruby\nfrom go\n") and PASSWORD not in said
