"""The documents that `corral promote` can change: a file, or a memory."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from corral.cli.client import Client
from corral.cli.failure import Usage
from corral.cli.resources import memory
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

_MAX_BYTES = 2**20


@dataclass(frozen=True)
class File:
    path: Path
    text: str | None
    """None if it does not exist."""

    @classmethod
    def open(cls, given: str) -> "File":
        """A link stands for its target, as when CLAUDE.md points to AGENTS.md."""
        if not given.isprintable() or given.endswith("/") or (path := Path(given).expanduser().resolve()).is_dir():
            raise Usage(f"--to takes a file, such as AGENTS.md, or memory:STORE. {given!r} is neither.")
        return cls(path, _text(path))

    @property
    def root(self) -> Path:
        """Where the diff applies. Neither git nor patch goes upwards."""
        return Path.cwd() if self.path.is_relative_to(Path.cwd()) else self.path.parent

    @property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    def save(self, text: str) -> None:
        if _text(self.path) != self.text:
            raise CorralError(f"{self.name} changed while the draft was being made. Run the command again.")
        if self.text is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(text.encode())
            return
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            (draft := Path(folder, "draft")).write_bytes(text.encode())
            shutil.copymode(self.path, draft)
            draft.replace(self.path)


@dataclass(frozen=True)
class Memory:
    client: Client
    store_id: str
    name: str
    record: JsonObject | None

    @classmethod
    def open(cls, client: Client, given: str) -> "Memory":
        """`given` is STORE or STORE/PATH."""
        wanted, _, name = given.partition("/")
        store_id, name = memory.named(client, wanted)["id"], name or "decisions.md"
        memories = f"{memory.STORES}/{store_id}/memories"
        listed = next((each for each in client.each(memories, {"limit": 100}) if each["path"] == f"/{name}"), None)
        return cls(client, store_id, name, listed and client.get(f"{memories}/{listed['id']}"))

    @property
    def text(self) -> str | None:
        return str(self.record["content"]) if self.record else None

    def save(self, text: str) -> None:
        memories = f"{memory.STORES}/{self.store_id}/memories"
        if self.record is None:
            self.client.post(memories, {"path": f"/{self.name}", "content": text})
        else:
            unchanged = {"type": "content_sha256", "content_sha256": self.record["content_sha256"]}
            self.client.post(f"{memories}/{self.record['id']}", {"content": text, "precondition": unchanged})


def _text(path: Path) -> str | None:
    if not path.exists():
        return None
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise Usage(f"{path} is not a regular file of at most 1 MiB.")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise Usage(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text
