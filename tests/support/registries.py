"""A company's mirror on loopback, with tiny packages for pip, npm and apt, and a host that is set to use it.

The indexes are at mirror.test and want a password. They link or redirect to files on three other hosts.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import uv

from tests.support.server import Corral

PASSWORD = "mirror-password-5f3a9c"
_LOGINS = {f"Bearer {PASSWORD}", "Basic " + base64.b64encode(f"reader:{PASSWORD}".encode()).decode()}
_TOOL_VARIABLES = ("PIP_", "UV_", "NPM_CONFIG_", "APT_", "NETRC")


class Mirror(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.home, self.pages, self.requests = home, {}, []
        self.open = threading.Event()
        """While it is clear, downloads of files wait."""
        self.open.set()
        self._releases, self._debs = {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *failure):
        self.open.set()
        self.shutdown()
        self.server_close()

    def url(self, host, path, login=""):
        return f"http://{login}{host}.test:{self.server_port}{path}"

    def downloads(self, name):
        """By a package manager, rather than by the server looking for file hosts."""
        return sum(name in path and host != "mirror" and "httpx" not in agent for host, path, agent in self.requests)

    def config(self, packages="", allow_private='["127.0.0.1/32"]'):
        egress = f'[egress]\nallow_private = {allow_private}\nhosts = {{ "*.test" = "127.0.0.1" }}\n'
        # Should a tool ever fall back on its public registry, the request ends here.
        egress += f'proxy = "http://127.0.0.1:{self.server_port}"\nno_proxy = ["*.test"]\n'
        return f"{egress}[packages]\n{packages}\n"

    def environ(self, inherited, home=None):
        """A whole environment, in which the host's tools know only this mirror, each with its own way to log in."""
        home, login = home or self.home, f"reader:{PASSWORD}@"
        index, registry = self.url("mirror", "/pypi/simple/", login), self.url("mirror", "/npm/")
        crates = self.url("mirror", "/crates/", login)
        sources = f"Types: deb\nURIs: {self.url('mirror', '/apt')}\nSuites: ./\nSigned-By: {home}/key.gpg\n"
        files = {
            "uv.toml": f'[[index]]\nurl = "{index}"\ndefault = true\n',
            "npmrc": f"registry={registry}\r\n{registry.removeprefix('http:')}:_authToken=${{MIRROR_TOKEN}}\r\n",
            "gemrc": f":sources: [{self.url('mirror', '/gems/', login)!r}]\n",
            "cargo/config.toml": f'[source]\ncrates-io.replace-with = "own"\nown.registry = "sparse+{crates}"\n',
            "apt.conf": f'Dir::Etc "{home}/apt";\nDir::State "{home}/apt";\nDir::Cache "{home}/apt";\n',
            "apt/sources.list.d/mirror.sources": f"# Not http://old.test/\n{sources}",
            "apt/auth.conf.d/mirror.conf": f"machine {self.url('mirror', '/apt')} login reader password {PASSWORD}\n",
        }
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        kept = {name: value for name, value in inherited.items() if not name.upper().startswith(_TOOL_VARIABLES)}
        return kept | {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "PIP_CONFIG_FILE": os.devnull,  # This alone keeps pip from reading the machine's files too.
            "PIP_INDEX_URL": index,
            "PIP_TRUSTED_HOST": "mirror.test wheels.test",
            "UV_CONFIG_FILE": str(home / "uv.toml"),
            "npm_config_userconfig": str(home / "npmrc"),
            "npm_config_globalconfig": os.devnull,
            "MIRROR_TOKEN": PASSWORD,
            "APT_CONFIG": str(home / "apt.conf"),
            "NETRC": os.devnull,
            "CARGO_HOME": str(home / "cargo"),
            "GEMRC": str(home / "gemrc"),
            "GOENV": "off",
            "GOPROXY": self.url("mirror", "/go", login),
            "GOSUMDB": "off",
        }

    def corral(self, home, config=None, **options):
        server = Corral(home, config or self.config(), **options)
        server.environ = self.environ(server.environ)
        return server

    def add_wheel(self, name, version="1.0", requires=()):
        """Its module has VERSION, and its command prints that."""
        info, buffer = f"{name}-{version}.dist-info", io.BytesIO()
        needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
        with zipfile.ZipFile(buffer, "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = '{version}'\ndef main(): print('{name}', VERSION)\n")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
            wheel.writestr(f"{info}/RECORD", "")
        file, page, root = f"{name}-{version}-py3-none-any.whl", ("mirror", f"/pypi/simple/{name}/"), "/pypi/simple/"
        self.pages["wheels", f"/{file}"] = buffer.getvalue()
        self.pages[page] = self.pages.get(page, b"") + f'<a href="{self.url("wheels", "/")}{file}">{file}</a>'.encode()
        self.pages["mirror", root] = self.pages.get(("mirror", root), b"") + f'<a href="{name}/">{name}</a>'.encode()

    def add_tarball(self, name, version="1.0.0"):
        """It exports its version, and its command prints that."""
        manifest, buffer = {"name": name, "version": version, "bin": {name: "cli.js"}}, io.BytesIO()
        files = {
            "package.json": json.dumps(manifest),
            "index.js": f"module.exports = '{version}'",
            "cli.js": f"#!/usr/bin/env node\nconsole.log('{name} {version}')",
        }
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for file, text in files.items():
                (member := tarfile.TarInfo(f"package/{file}")).size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        path = f"/npm/{name}/-/{name}-{version}.tgz"
        self.redirect(path, "tarballs", buffer.getvalue())
        versions = self._releases.setdefault(name, {})
        versions[version] = manifest | {"dist": {"tarball": self.url("mirror", path)}}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.pages["mirror", f"/npm/{name}"] = json.dumps(listing).encode()

    def add_deb(self, name, files, depends="bash"):
        """`files` maps paths to texts. `sign` publishes it."""
        control = f"Package: {name}\nVersion: 1.0\nArchitecture: all\nDepends: {depends}\nDescription: {name}\n"
        tree, archive = self.home / name, self.home / f"{name}_1.0_all.deb"
        for path, text in (files | {"DEBIAN/control": f"{control}Maintainer: none\n"}).items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_text(text)
            (tree / path).chmod(0o755)
        subprocess.run(["dpkg-deb", "--build", tree, archive], check=True, capture_output=True)
        self.redirect(f"/apt/{archive.name}", "debs", content := archive.read_bytes())
        digest = hashlib.sha256(content).hexdigest()
        self._debs.append(f"{control}Filename: {archive.name}\nSize: {len(content)}\nSHA256: {digest}\n\n")

    def sign(self):
        plain = "".join(self._debs).encode()
        lists = {"Packages": plain, "Packages.gz": gzip.compress(plain)}
        sums = "".join(f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}\n" for name, data in lists.items())
        (keys := self.home / "gpg").mkdir(mode=0o700)

        def gpg(*arguments, text=""):
            argv = ["gpg", "--homedir", keys, "--batch", "--passphrase", "", *arguments]
            return subprocess.run(argv, input=text.encode(), check=True, capture_output=True).stdout

        try:
            gpg("--quick-generate-key", "mirror", "ed25519")
            (self.home / "key.gpg").write_bytes(gpg("--export"))
            release = gpg("--clearsign", text=f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n{sums}")
        finally:
            subprocess.run(["gpgconf", "--homedir", keys, "--kill", "gpg-agent"], check=True)
        for name, data in {"InRelease": release, "Packages.gz": lists["Packages.gz"]}.items():
            self.pages["mirror", f"/apt/{name}"] = data

    def redirect(self, path, host, content):
        self.pages["mirror", path], self.pages[host, path] = self.url(host, path), content


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        host, path = self.headers["host"].partition(".")[0], unquote(self.path).replace("/./", "/")
        self.server.requests.append((host, path, agent := self.headers.get("user-agent", "")))
        page = self.server.pages.get((host, path))
        if host != "mirror" and "httpx" not in agent:
            self.server.open.wait()
        if host == "mirror" and self.headers["authorization"] not in _LOGINS:
            self._reply(401)
        elif isinstance(page, str):
            self._reply(302, location=page)
        else:
            self._reply(200 if page else 404, page or b"")

    def do_HEAD(self):
        self._reply(405)

    def do_PUT(self):
        self._reply(201 if self.headers["authorization"] in _LOGINS else 401)

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        kind = "text/html" if body.startswith(b"<") else "application/octet-stream"
        for name, value in (headers | {"content-length": len(body), "content-type": kind}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *message):
        pass


def uv_toolchain(folder):
    """The table that gives sandboxes the uv of the tests' own environment."""
    (folder / "bin").mkdir(parents=True)
    shutil.copy(uv.find_uv_bin(), folder / "bin")
    return f'[toolchains.uv]\npath = "{folder}"\n'
