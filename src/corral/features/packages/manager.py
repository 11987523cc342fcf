"""What Corral has to know of a package manager."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from corral.domain.errors import CorralError
from corral.egress import Credential
from corral.features.packages.host_tools import HostTools
from corral.hands import Errand
from corral.net.addresses import canonical
from corral.ports import Mounted
from corral.sandbox.protocol import Exit

CONFIG = "/etc/xdg"
"""Where a sandbox finds the registries' settings. pip and uv look there by themselves, after a project's own."""

Run = Callable[[Errand], Awaitable[Exit]]
Peek = Callable[[str], Awaitable[tuple[str, bytes]]]
"""Gives the URL at which a request ended, and the start of the body. That is empty unless it succeeded."""


class NotInstalled(CorralError):
    """The message is the cause, for the model and the user."""


@dataclass(frozen=True, slots=True)
class Index:
    url: str
    """It holds no password."""
    listing: str = ""
    """The URL of its list of packages, where that does not follow from `url`."""

    @property
    def host(self) -> str:
        return canonical(urlsplit(self.url).hostname or "")


@dataclass(frozen=True, slots=True)
class Registries:
    """Where the host's own tool gets its packages."""

    indexes: Sequence[Index] = ()
    credentials: Sequence[Credential] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """By path under `CONFIG`. They point a sandbox's tool at the same places, and hold no credential."""
    trouble: str = ""
    """Why the tool could not be asked."""


class Manager(ABC):
    name: str
    is_common = True
    """If not, nothing is said of it unless it is there, or an environment asks for it."""

    @property
    def prefix(self) -> str:
        """Where a build writes."""
        return f"/opt/packages/{self.name}"

    @abstractmethod
    def ask(self, tools: HostTools) -> Registries:
        """It blocks. Raises `Misconfigured` if the tool fails."""

    @abstractmethod
    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        """The URLs of some files that the index offers, of the named packages if it has them."""

    @abstractmethod
    def foundation(self, tools: HostTools) -> list[Path]:
        """The host's files on which a build depends. When one changes, there is a new build."""

    @abstractmethod
    async def obstacle(self, run: Run, scratch: Path) -> str | None:
        """Why sandboxes on this host cannot have such packages, with the remedy. `scratch` is an empty folder."""

    @abstractmethod
    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        """Installs into `prefix`."""

    @abstractmethod
    def mounted(self, files: Path) -> Mounted:
        """How a sandbox gets what a build wrote. The folder above `files` is the server's, and lasts as long."""
