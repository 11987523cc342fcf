"""Node.js packages, and npm's settings."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from corral.domain import json
from corral.domain.binds import Bind
from corral.egress import Credential
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import CONFIG, Index, Manager, Peek, Registries, Run
from corral.hands import Errand
from corral.ports import Mounted
from corral.sandbox.folder import TREES

_OWN = f"{TREES['home']}/.local"
ENVIRONMENT = {
    "npm_config_prefix": _OWN,
    "npm_config_globalconfig": f"{CONFIG}/npmrc",
    "npm_config_update_notifier": "false",
}
OWN_MODULES = {"NODE_PATH": (f"{_OWN}/lib/node_modules",)}

_SAMPLE = "semver"  # npm itself depends on it, so any general registry has it.
_VARIABLE = "npm_config_"


class Npm(Manager):
    name = "npm"

    def ask(self, tools: HostTools) -> Registries:
        if not (npm := tools.find("npm")):
            return Registries()
        settings = _settings(tools, npm)
        urls = {
            key: url
            for key, url in settings.items()
            if re.fullmatch(r"(@[^:\s]+:)?registry", key) and logins.is_remote(url)
        }
        credentials = [login for url in urls.values() for login in [*logins.in_url(url), *_logins(settings, url)][:1]]
        npmrc = "".join(f"{key}={logins.bare(url)}\n" for key, url in urls.items())
        return Registries([Index(logins.bare(url)) for url in urls.values()], credentials, {"npmrc": npmrc.encode()})

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        packages = [found[0] for name in names if (found := re.match(r"(@[\w-][\w.-]*/)?\w[\w.-]*", name))]
        pages = [await peek(f"{index.url.rstrip('/')}/{quote(package, '@')}") for package in packages or [_SAMPLE]]
        text = b"".join(body for _, body in pages).decode(errors="replace").replace(r"\/", "/")
        return re.findall(r'"tarball"\s*:\s*"([^"]+)"', text)

    def foundation(self, tools: HostTools) -> list[Path]:
        return tools.in_sandbox("node")

    async def obstacle(self, run: Run, scratch: Path) -> str | None:
        if (await run(Errand(["sh", "-c", "command -v node && command -v npm"], 60))).code == 0:
            return None
        return "Sandboxes have no npm. Install Node.js under /usr or in the image, or list its folder in [toolchains]."

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        options = ["--global", f"--prefix={self.prefix}", "--no-audit", "--no-fund", "--loglevel=error", "--logs-max=0"]
        return Errand(["npm", "install", *options, "--", *names], seconds)

    def mounted(self, files: Path) -> Mounted:
        paths = {"PATH": (f"{self.prefix}/bin",), "NODE_PATH": (f"{self.prefix}/lib/node_modules",)}
        return Mounted([Bind(files, self.prefix)], paths)


def _settings(tools: HostTools, npm: str) -> dict[str, str]:
    """npm leaves out whatever holds a credential, so those come from the places that it reads."""
    listed = json.parse(tools.ask(npm, "config", "list", "--json", "--no-update-notifier", "--logs-max=0"))
    shown = {key: value for key, value in listed.items() if isinstance(value, str)} if isinstance(listed, dict) else {}
    hidden: dict[str, str] = {}
    for file in ("globalconfig", "userconfig"):
        with suppress(KeyError, OSError):
            text = Path(shown[file]).read_text("utf-8-sig")
            text = re.sub(r"\$\{(\w+)\??}", lambda found: tools.environ.get(found[1], ""), text)
            hidden |= re.findall(r"""^[ \t]*([^\s#;=]+)[ \t]*=[ \t]*["']?([^\s"']+)""", text, re.M)
    for name, value in tools.environ.items():
        if name.lower().startswith(_VARIABLE):
            key = name[len(_VARIABLE) :]
            hidden[key if key.startswith("//") else key.lower()] = value
    return hidden | shown


def _logins(settings: Mapping[str, str], url: str) -> Iterator[Credential]:
    """Those that apply to a registry, nearest first. npm files each under a URL without its scheme."""
    parts = urlsplit(logins.bare(url))
    steps = f"//{parts.netloc}{parts.path}".rstrip("/").split("/")
    for depth in range(len(steps), 2, -1):
        folder = "/".join(steps[:depth])
        scope = f"{parts.scheme}:{folder}/"
        token, pair, user, password = (
            settings.get(f"{folder}/:{field}") or settings.get(f"{folder}:{field}")
            for field in ("_authToken", "_auth", "username", "_password")
        )
        if token:
            yield Credential.bearer(scope, token)
        elif pair:
            yield Credential.basic(scope, *base64.b64decode(pair).decode().partition(":")[::2])
        elif user and password:
            yield Credential.basic(scope, user, base64.b64decode(password).decode())
