"""What cargo, gem and go have in common. Few hosts have them, so each is asked only where a sandbox could run it."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from corral.domain.binds import Bind
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import Index, Manager, Registries, Run
from corral.hands import Errand
from corral.ports import Mounted


class Language(Manager):
    is_common = False
    runtime: ClassVar[str]
    """The program on which a build depends."""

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


def registries_at(urls: Sequence[str], files: dict[str, str]) -> Registries:
    indexes = [Index(logins.bare(url)) for url in urls]
    credentials = [login for url in urls for login in logins.in_url(url)]
    return Registries(indexes, credentials, {name: text.encode() for name, text in files.items()})
