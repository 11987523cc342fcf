"""Go packages."""

import re
from collections.abc import Sequence

from corral.domain import json
from corral.features.packages import logins
from corral.features.packages.host_tools import HostTools
from corral.features.packages.language import Language, registries_at
from corral.features.packages.manager import CONFIG, Index, Peek, Registries
from corral.hands import Errand

_SETTINGS = ("GOPROXY", "GONOPROXY", "GOSUMDB", "GONOSUMDB")
_URL = re.compile(r"https?://[^\s,|]+")


class Go(Language):
    name, runtime = "go", "go"

    def ask(self, tools: HostTools) -> Registries:
        if not (found := tools.in_sandbox("go")):
            return Registries()
        settings = json.loads(tools.ask(str(found[0]), "env", "-json", *_SETTINGS))
        urls = [*_URL.findall(settings["GOPROXY"]), *_checksum_database(settings["GOSUMDB"])]
        settings["GOPROXY"] = re.sub(r"file://[^,|]*[,|]?", "", settings["GOPROXY"]).rstrip(",|") or "off"
        lines = "".join(f"{name}={settings[name]}\n" for name in _SETTINGS)
        return registries_at(urls, {"go.env": _URL.sub(lambda url: logins.bare(url[0]), lines)})

    async def files(self, index: Index, names: Sequence[str], peek: Peek) -> list[str]:
        """A package's module is the longest start of its path of which the proxy has a version."""
        for name in names:
            path = re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", name.partition("@")[0])
            while path:
                module = f"{index.url.rstrip('/')}/{path}/@v"
                _, versions = await peek(f"{module}/list")
                if version := re.match(r"v\S+", versions.decode(errors="replace")):
                    return [f"{module}/{version[0]}.zip"]
                path = path.rpartition("/")[0]
        return []

    def errand(self, names: Sequence[str], tools: HostTools, seconds: float) -> Errand:
        versioned = [name if "@" in name else f"{name}@latest" for name in names]
        variables = {"GOBIN": f"{self.prefix}/bin", "GOENV": f"{CONFIG}/go.env", "GOFLAGS": "-modcacherw"}
        # One command takes only the packages of one module.
        return Errand(["sh", "-ec", 'for name; do go install "$name"; done', "sh", *versioned], seconds, (), variables)


def _checksum_database(setting: str) -> list[str]:
    """It is given as NAME+KEY, with its URL after a space unless that is its name."""
    return [] if setting in ("", "off") else [setting.partition(" ")[2] or f"https://{setting.partition('+')[0]}"]
