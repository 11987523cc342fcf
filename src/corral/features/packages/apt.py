"""Debian packages. What the host lacks is downloaded and unpacked into a layer, which lies over the host's /usr."""

import lzma
import os
import re
import shlex
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from corral.domain.binds import Bind
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import CONFIG, Index, Manager, Peek, Registries, Run
from corral.hands import Errand
from corral.ports import Mounted
from corral.sandbox.errors import CannotStart, NoLayers

_STATUS = Path("/var/lib/dpkg/status")
_SCRIPT = Path(__file__).with_name("apt.sh").read_text()
_URL = re.compile(r"https?://[^\s\]]+")
_LISTING_BYTES = 1 << 16

# For each kind of apt's files: the settings that name its one file and its folder, and the folder that gets copies.
_KINDS = {
    "sources.list.d": ("sourcelist", "sourceparts"),
    "trusted.gpg.d": ("trusted", "trustedparts"),
    "preferences.d": ("preferences", "preferencesparts"),
    "logins": ("netrc", "netrcparts"),
}


class Apt(Manager):
    name = "apt"

    def ask(self, tools: HostTools) -> Registries:
        if not (apt_get := tools.find("apt-get")) or not (apt_config := tools.find("apt-config")):
            return Registries()
        found = _host_files(tools, apt_config)
        saved = [path for path in found.pop("logins") if path.suffix == ".conf"]
        sources = {path.name: _resolved(path.read_text()) for path in found.pop("sources.list.d") if _is_source(path)}
        files = {f"apt/{kind}/{path.name}": path.read_bytes() for kind, paths in found.items() for path in paths}
        for name, text in sources.items():
            files |= _copies(name, text)

        fields = "$(REPO_URI) $(URI)"
        targets = tools.ask(apt_get, "indextargets", "--no-release-info", "--format", fields, "Created-By: Packages")
        listings = dict(line.split() for line in reversed(_resolved(targets).splitlines()))
        indexes = [Index(logins.bare(url), logins.bare(at)) for url, at in listings.items() if logins.is_remote(url)]
        credentials = [login for url in _URL.findall("\n".join(sources.values())) for login in logins.in_url(url)]
        credentials += [login for index in indexes for path in saved for login in logins.in_netrc(path, index.url)]
        return Registries(indexes[::-1], credentials, files)

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        for suffix, unpacker in ((".xz", lzma.LZMADecompressor()), (".gz", zlib.decompressobj(31)), ("", None)):
            _, body = await peek(index.listing + suffix)
            with suppress(lzma.LZMAError, zlib.error):
                text = unpacker.decompress(body, _LISTING_BYTES) if unpacker else body
                if first := re.search(r"^Filename: (\S+)\n", text.decode(errors="replace"), re.M):
                    return [index.url + first[1]]
        return []

    def foundation(self, tools: HostTools) -> list[Path]:
        return [_STATUS, Path(bwrap)] if (bwrap := tools.find("bwrap")) else [_STATUS]

    async def obstacle(self, run: Run, scratch: Path) -> str | None:
        (scratch / "usr").mkdir()
        for folder in (scratch, scratch / "usr"):
            folder.chmod(0o755)
        try:
            found = await run(Errand(["sh", "-c", "command -v apt-get"], 60, self.mounted(scratch).binds))
        except NoLayers:
            return "Containers do not support apt packages. Install them in an image, and name it in the environment."
        except CannotStart as error:
            if "--overlay-src" in error.cause:
                return "apt packages need bubblewrap 0.11 or later. Upgrade it, or install them on the host."
            return f"No folder can be laid over /usr here: {error.cause} Install the packages on the host."
        if found.code == 0 and _STATUS.exists():
            return None
        return "The host has no apt. Install the programs with its own package manager: sandboxes have its /usr."

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        argv = ["bash", "-c", _SCRIPT, "apt", self.prefix, f"{CONFIG}/apt", *names]
        return Errand(argv, seconds, [Bind(_STATUS, str(_STATUS))])

    def mounted(self, files: Path) -> Mounted:
        games = {"PATH": ("/usr/games",)} if (files / "usr/games").is_dir() else {}
        return Mounted([Bind(files, "/", layer=True)], games)


def _host_files(tools: HostTools, apt_config: str) -> dict[str, list[Path]]:
    questions = [f"{file} Dir::Etc::{file}/f {folder} Dir::Etc::{folder}/d" for file, folder in _KINDS.values()]
    answers = shlex.split(tools.ask(apt_config, "shell", *" ".join(questions).split()))
    places = {name: Path(path) for name, _, path in (answer.partition("=") for answer in answers)}
    return {
        kind: [path for path in (places[file], *sorted(places[folder].glob("*"))) if _is_readable(path)]
        for kind, (file, folder) in _KINDS.items()
    }


def _is_readable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def _is_source(path: Path) -> bool:
    return path.suffix in (".list", ".sources")


def _resolved(text: str) -> str:
    """Without comments, and with the first of a local list of mirrors in place of the list."""

    def first_mirror(found: re.Match[str]) -> str:
        path = Path(found[1])
        # apt's own output has further steps after the list's path.
        file = next(filter(_is_readable, (path, *path.parents)), None)
        if not file or not (mirrors := _URL.findall(_uncommented(file.read_text()))):
            return found[0]
        return f"{mirrors[0].rstrip('/')}{found[1].removeprefix(str(file))}"

    return re.sub(r"mirror\+file:/*(/\S+)", first_mirror, _uncommented(text))


def _uncommented(text: str) -> str:
    return re.sub(r"^[ \t]*#.*\n?|[ \t]+#.*", "", text, flags=re.M)


def _copies(name: str, sources: str) -> dict[str, bytes]:
    """A list of sources without its passwords, and the keys that it names."""
    files = {}

    def moved(found: re.Match[str]) -> str:
        for key in filter(_is_readable, map(Path, re.split(r"[,\s]+", found[2]))):
            files[f"apt/keys{key}"] = key.read_bytes()
        return found[1] + re.sub(r"(?<![^,\s])/", f"{CONFIG}/apt/keys/", found[2])

    sources = re.sub(r"(?i)(signed-by=)(/[^\s\]]+)", moved, sources)
    sources = re.sub(r"(?im)(^signed-by:[ \t]*)(/.*)", moved, sources)
    return files | {f"apt/sources.list.d/{name}": _URL.sub(lambda url: logins.bare(url[0]), sources).encode()}
