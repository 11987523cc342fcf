"""Ruby packages."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from corral.domain import json
from corral.domain.binds import Bind
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.language import Language, registries_at
from corral.features.packages.manager import CONFIG, Index, Peek, Registries
from corral.hands import Errand
from corral.ports import Mounted


class Gem(Language):
    name, runtime = "gem", "ruby"

    def ask(self, tools: HostTools) -> Registries:
        if not (found := tools.in_sandbox("gem")):
            return Registries()
        urls = [word for word in tools.ask(str(found[0]), "sources", "--list").split() if logins.is_remote(word)]
        return registries_at(urls, {"gemrc": f":sources: {json.text([logins.bare(url) for url in urls])}\n"})

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        root, found = index.url.rstrip("/"), []
        for gem, _, wanted in (name.partition(":") for name in names):
            _, releases = await peek(f"{root}/info/{quote(gem)}")  # Not every source has these pages.
            if version := re.search(r"^\d\S*", f"{releases.decode(errors='replace')}\n{wanted}", re.MULTILINE):
                found.append(f"{root}/gems/{quote(gem)}-{version[0]}.gem")
        return found

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        options = ["--no-document", "--quiet", f"--install-dir={self.prefix}", f"--bindir={self.prefix}/bin"]
        return Errand(["gem", "install", *options, *names], seconds, environment={"GEMRC": f"{CONFIG}/gemrc"})

    def mounted(self, files: Path) -> Mounted:
        # With a colon at the end, Ruby adds its own folders.
        variables = {"GEM_PATH": f"{self.prefix}:", "GEMRC": f"{CONFIG}/gemrc"}
        return Mounted([Bind(files, self.prefix)], {"PATH": (f"{self.prefix}/bin",), **variables})
