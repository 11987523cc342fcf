"""Python packages, and the settings of pip and uv."""

import ast
import html
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urljoin

from corral.domain import json
from corral.domain.binds import Bind
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import Index, Manager, Peek, Registries, Run
from corral.hands import Errand
from corral.ports import Mounted
from corral.sandbox.folder import TREES

# The system's folders are read-only, so pip installs into the home folder, where it can break nothing.
ENVIRONMENT = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

_SECTIONS = ("global", "install", ":env:")  # Each overrides the one before.
_LINK = re.compile(r"""href=["']([^"']+)""")
_DISTRIBUTION = re.compile(r"\.(whl|tar\.gz|zip)($|[#?])")


@dataclass(frozen=True, slots=True)
class _Sources:
    indexes: list[str]
    """The default one first."""
    links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)


class Pip(Manager):
    name = "pip"

    def ask(self, tools: HostTools) -> Registries:
        pip, uv = _of_pip(tools), _of_uv(tools)
        if not (either := pip or uv):
            return Registries()
        pip, uv = pip or either, uv or either
        urls = list(dict.fromkeys([*pip.indexes, *pip.links, *uv.indexes, *uv.links]))
        saved = Path(tools.environ.get("NETRC", "~/.netrc")).expanduser()
        credentials = [
            replace(credential, url=urljoin(credential.url.rstrip("/"), "."))  # An index keeps its files beside it.
            for url in urls
            for credential in [*logins.in_url(url), *logins.in_netrc(saved, url)][:1]
        ]
        files = {"pip/pip.conf": _pip_conf(pip).encode(), "uv/uv.toml": _uv_toml(uv).encode()}
        return Registries([Index(logins.bare(url)) for url in urls], credentials, files)

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        async def links(page: str) -> list[str]:
            url, body = await peek(page)
            return [urljoin(url, html.unescape(link)) for link in _LINK.findall(body.decode(errors="replace"))]

        root = index.url.rstrip("/") + "/"
        projects = [
            re.sub(r"[-_.]+", "-", found[0]).lower() for name in names if (found := re.match(r"\w[\w.-]*", name))
        ]
        offered = [link for project in projects or ["pip"] for link in await links(f"{root}{project}/")]
        if not offered:  # A private index may have only its own projects.
            offered = await links(root)
            if pages := [link for link in offered if link.startswith(root) and not _DISTRIBUTION.search(link)]:
                offered += await links(pages[0])
        return [link for link in offered if _DISTRIBUTION.search(link)]

    def foundation(self, tools: HostTools) -> list[Path]:
        return tools.in_sandbox("python3") or [Path(sys.executable)]

    async def obstacle(self, run: Run, scratch: Path) -> str | None:
        if (await run(Errand(["python3", "-c", "import pip"], 60))).code == 0:
            return None
        return "A sandbox's python3 has no pip. Install it (usually python3-pip) on the host or in the image."

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        options = "--user --ignore-installed --no-input --no-cache-dir --no-warn-script-location --no-warn-conflicts"
        argv = ["python3", "-m", "pip", "install", "--quiet", *options.split(), "--", *names]
        return Errand(argv, seconds, environment={"PYTHONUSERBASE": self.prefix})

    def mounted(self, files: Path) -> Mounted:
        """A .pth file puts them after what the agent installs. PYTHONPATH would not, and would leak into venvs."""
        binds = [Bind(files, self.prefix)]
        for site in files.glob("lib/python3.*/site-packages"):
            inside = site.relative_to(files).as_posix()
            if not (pointer := files.with_name(f"{site.parent.name}.pth")).exists():
                pointer.write_text(f"import site; site.addsitedir({f'{self.prefix}/{inside}'!a})\n")
                pointer.chmod(0o644)
            binds.append(Bind(pointer, f"{TREES['home']}/.local/{inside}/declared-packages.pth"))
        return Mounted(binds, {"PATH": (f"{self.prefix}/bin",)})


def _of_pip(tools: HostTools) -> _Sources | None:
    if not (pip := tools.find("pip3", "pip")):
        return None
    lines = (line.partition("=") for line in tools.ask(pip, "config", "list").splitlines())
    listed = {key: str(ast.literal_eval(value)).split() for key, _, value in lines if value}

    def setting(name: str) -> list[str]:
        return next(filter(None, (listed.get(f"{section}.{name}") for section in reversed(_SECTIONS))), [])

    indexes = []
    if "".join(setting("no-index")).lower() not in ("1", "true", "yes", "on"):
        indexes = [*(setting("index-url") or _built_in(tools, pip)), *setting("extra-index-url")]
    return _Sources(_remote(indexes), _remote(setting("find-links")), setting("trusted-host"))


def _built_in(tools: HostTools, pip: str) -> list[str]:
    return re.findall(r"--index-url <url>.*?\(default:? (\S+)\)", tools.ask(pip, "install", "--help"))


def _of_uv(tools: HostTools) -> _Sources | None:
    """uv has no command that shows its settings, but it lists its indexes on resolving nothing."""
    if not (uv := tools.find("uv")):
        return None
    options = ["--emit-index-url", "--emit-find-links", "--offline", "--no-cache", "--python", sys.executable]
    listed = tools.ask(uv, "pip", "compile", "--no-header", *options, "-")
    indexes, links = (re.findall(rf"^--{name} (\S+)", listed, re.M) for name in ("(?:extra-)?index-url", "find-links"))
    return _Sources(_remote(indexes), _remote(links))


def _remote(urls: Sequence[str]) -> list[str]:
    return [url for url in urls if logins.is_remote(url)]


def _pip_conf(sources: _Sources) -> str:
    indexes = [logins.bare(url) for url in sources.indexes]
    settings = {
        "index-url": indexes[:1],
        "extra-index-url": indexes[1:],
        "no-index": [] if indexes else ["true"],
        "find-links": [logins.bare(url) for url in sources.links],
        "trusted-host": sources.trusted_hosts,
    }
    return "[global]\n" + "".join(f"{name} = {' '.join(values)}\n" for name, values in settings.items() if values)


def _uv_toml(sources: _Sources) -> str:
    tables = [
        f"[[index]]\nurl = {json.text(logins.bare(url))}\ndefault = {json.text(place == 0)}\n"
        for place, url in enumerate(sources.indexes)
    ]
    return f"find-links = {json.text([logins.bare(url) for url in sources.links])}\n" + "".join(tables)
