"""Rust packages."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from corral.domain import json
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.language import Language, registries_at
from corral.features.packages.manager import CONFIG, Index, Peek, Registries
from corral.hands import Errand


class Cargo(Language):
    name, runtime = "cargo", "rustc"

    def ask(self, tools: HostTools) -> Registries:
        """Cargo cannot be asked, so this reads the mirror that its settings put in place of the default registry."""
        home = Path(tools.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        file = next(filter(Path.is_file, (home / "config", home / "config.toml")), None)  # In cargo's own order.
        if not (file and tools.in_sandbox("cargo")):
            return Registries()
        address = _mirror(tomllib.loads(file.read_text("utf-8-sig")))
        if not logins.is_remote(url := address.removeprefix("sparse+")):
            return Registries()
        mirror = json.text(address.removesuffix(url) + logins.bare(url))
        config = f'[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = {mirror}\n'
        return registries_at([url], {"cargo.toml": config})

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        root = index.url.rstrip("/")
        _, config = await peek(f"{root}/config.json")
        if not (downloads := _text_field(config, "dl")):
            return []
        for crate in (name.partition("@")[0] for name in names):
            _, releases = await peek(f"{root}/{_folder_of(crate.lower())}/{quote(crate.lower())}")
            first = releases.partition(b"\n")[0]
            if version := _text_field(first, "vers"):
                return [_download_url(downloads, crate, version, _text_field(first, "cksum"))]
        return [downloads.partition("{")[0]]

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        mirror = f"$(test -e {CONFIG}/cargo.toml && echo --config={CONFIG}/cargo.toml)"
        return Errand(
            ["sh", "-c", f'cargo {mirror} install --quiet --root {self.prefix} -- "$@"', "sh", *names], seconds
        )


def _mirror(settings: dict[str, Any]) -> str:
    """The address at the end of the chain of replacements, if there is one."""
    sources, name = dict(settings.get("source", {})), "crates-io"
    while "replace-with" in (source := sources.pop(name, {})):
        name = source["replace-with"]
    return str(source.get("registry") or settings.get("registries", {}).get(name, {}).get("index", ""))


def _text_field(document: bytes, name: str) -> str:
    parsed = json.loads(document or b"null")
    return value if isinstance(parsed, dict) and isinstance(value := parsed.get(name), str) else ""


def _folder_of(crate: str) -> str:
    """Where an index files it."""
    return {1: "1", 2: "2", 3: f"3/{crate[:1]}"}.get(len(crate), f"{crate[:2]}/{crate[2:4]}")


def _download_url(template: str, crate: str, version: str, checksum: str) -> str:
    url = template if "{" in template else template + "/{crate}/{version}/download"
    folder = _folder_of(crate)
    values = {"crate": crate, "version": version, "prefix": folder, "lowerprefix": folder.lower()}
    for marker, value in (values | {"sha256-checksum": checksum}).items():
        url = url.replace(f"{{{marker}}}", value)
    return url
