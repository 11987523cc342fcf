"""Rust, Ruby and Go packages. Few hosts have these tools, so each is asked only where a sandbox could run it."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from corral.domain import json
from corral.domain.binds import Bind
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import CONFIG, Index, Manager, Peek, Registries, Run
from corral.hands import Errand
from corral.ports import Mounted


class _Language(Manager):
    is_common = False
    runtime: ClassVar[str]
    """The program on which a build depends."""

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        return []

    def foundation(self, tools: HostTools) -> list[Path]:
        return tools.in_sandbox(self.runtime)

    async def obstacle(self, run: Run, scratch: Path) -> str | None:
        if (await run(Errand(["sh", "-c", f"command -v {self.name}"], 60))).code == 0:
            return None
        return (
            f"Sandboxes have no {self.name}. Install it under /usr or in the image, or list its folder in [toolchains]."
        )

    def mounted(self, files: Path) -> Mounted:
        return Mounted([Bind(files, self.prefix)], {"PATH": (f"{self.prefix}/bin",)})


class Cargo(_Language):
    name, runtime = "cargo", "rustc"

    def ask(self, tools: HostTools) -> Registries:
        """Cargo cannot be asked, so this reads the mirror that its settings put in place of the default registry."""
        home = Path(tools.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        with suppress(FileNotFoundError, KeyError):
            settings = tomllib.loads((home / "config.toml").read_text("utf-8-sig")) if tools.in_sandbox("cargo") else {}
            name = settings["source"]["crates-io"]["replace-with"]
            address = settings["source"].get(name, {}).get("registry") or settings["registries"][name]["index"]
            if logins.is_remote(url := address.removeprefix("sparse+")):
                mirror = json.text(address.removesuffix(url) + logins.bare(url))
                config = f'[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = {mirror}\n'
                return _registries([url], {"cargo.toml": config})
        return Registries()

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        _, config = await peek(f"{index.url.rstrip('/')}/config.json")
        return [url.partition("{")[0]] if config and isinstance(url := json.loads(config).get("dl"), str) else []

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        mirror = f"$(test -e {CONFIG}/cargo.toml && echo --config={CONFIG}/cargo.toml)"
        return Errand(
            ["sh", "-c", f'cargo {mirror} install --quiet --root {self.prefix} -- "$@"', "sh", *names], seconds
        )


class Gem(_Language):
    name, runtime = "gem", "ruby"

    def ask(self, tools: HostTools) -> Registries:
        if not (found := tools.in_sandbox("gem")):
            return Registries()
        urls = [word for word in tools.ask(str(found[0]), "sources", "--list").split() if logins.is_remote(word)]
        return _registries(urls, {"gemrc": f":sources: {json.text([logins.bare(url) for url in urls])}\n"})

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        options = ["--no-document", "--quiet", f"--install-dir={self.prefix}", f"--bindir={self.prefix}/bin"]
        return Errand(["gem", "install", *options, *names], seconds, environment={"GEMRC": f"{CONFIG}/gemrc"})

    def mounted(self, files: Path) -> Mounted:
        # With a colon at the end, Ruby adds its own folders.
        variables = {"GEM_PATH": f"{self.prefix}:", "GEMRC": f"{CONFIG}/gemrc"}
        return Mounted([Bind(files, self.prefix)], {"PATH": (f"{self.prefix}/bin",), **variables})


class Go(_Language):
    name, runtime = "go", "go"

    def ask(self, tools: HostTools) -> Registries:
        if not (found := tools.in_sandbox("go")):
            return Registries()
        proxies, checksums, unchecked = tools.ask(str(found[0]), "env", "GOPROXY", "GOSUMDB", "GONOSUMDB").split("\n")[
            :3
        ]
        urls = [url for url in proxies.replace("|", ",").split(",") if logins.is_remote(url)]
        chain = ",".join([*map(logins.bare, urls), *(["direct"] if proxies.endswith("direct") else ())])
        settings = f"GOPROXY={chain or 'off'}\nGOSUMDB={checksums}\nGONOSUMDB={unchecked}\n"
        # The checksum database is given as NAME+KEY, with its URL after a space unless that is its name.
        ledger = checksums.partition(" ")[2] or f"https://{checksums.partition('+')[0]}"
        return _registries([*urls, *([] if checksums in ("", "off") else [ledger])], {"go.env": settings})

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        versioned = [name if "@" in name else f"{name}@latest" for name in names]
        variables = {"GOBIN": f"{self.prefix}/bin", "GOENV": f"{CONFIG}/go.env", "GOFLAGS": "-modcacherw"}
        # One command takes only the packages of one module.
        return Errand(["sh", "-ec", 'for name; do go install "$name"; done', "sh", *versioned], seconds, (), variables)


def _registries(urls: Sequence[str], files: dict[str, str]) -> Registries:
    indexes = [Index(logins.bare(url)) for url in urls]
    credentials = [login for url in urls for login in logins.in_url(url)]
    return Registries(indexes, credentials, {name: text.encode() for name, text in files.items()})
