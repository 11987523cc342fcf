"""Running git, so that ignore rules, merges and patches mean exactly what they mean to its users."""

import os
import re
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from corral.domain.errors import CorralError, Misconfigured

# A repository's config can name programs to run, and ways of keeping the index that a copy could not read.
_SETTINGS = ("core.fsmonitor=", "core.hooksPath=/dev/null", "core.splitIndex=false", "core.sparseCheckout=false")
_PERSONAL = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG", "GIT_CEILING_", "GIT_EXEC_PATH")
_SECONDS = 120
# File systems that fold case, or pass over invisible characters and final dots, take all of these for `.git`.
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_OWN_FOLDER = re.compile(r"(^|/)(\.git|git~1)[. ]*(/|$)", re.IGNORECASE)


class GitFailed(CorralError):
    pass


@dataclass(frozen=True, slots=True)
class Git:
    folder: Path
    variables: Mapping[str, str | Path] = field(default_factory=dict)

    def __call__(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self.run(*arguments, stdin=stdin).stdout

    def run(
        self, *arguments: str, stdin: bytes = b"", codes: Container[int] = (0,)
    ) -> subprocess.CompletedProcess[bytes]:
        # Inside a hook, git's other variables would point at the hook's repository.
        inherited = {
            name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_PERSONAL)
        }
        argv = ["git", "--no-replace-objects", *(word for each in _SETTINGS for word in ("-c", each)), *arguments]
        environment = {**inherited, **self.variables}
        try:
            done = subprocess.run(
                argv, cwd=self.folder, env=environment, input=stdin, capture_output=True, timeout=_SECONDS
            )
        except FileNotFoundError:
            raise Misconfigured("Working on a directory needs git, which is not installed.") from None
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git {arguments[0]} took more than {_SECONDS} seconds.") from None
        if done.returncode not in codes:
            raise GitFailed(f"git {arguments[0]} failed: {done.stderr[-500:].decode(errors='replace').strip()}")
        return done

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self(*arguments)).removesuffix("\n")

    def maybe(self, *arguments: str) -> str | None:
        """None where git says no."""
        try:
            return self.text(*arguments)
        except GitFailed:
            return None

    def using(self, **variables: str | Path) -> "Git":
        return replace(self, variables={**self.variables, **variables})

    def ignored(self, paths: Iterable[str]) -> set[str]:
        asked = joined(f"./{path}" for path in paths)  # A colon at the start would be a pattern's.
        found = self.run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, codes=(0, 1)) if asked else None
        return {path.removeprefix("./") for path in split(found.stdout)} if found else set()


@contextmanager
def scratch(object_format: str = "sha1") -> Iterator[Git]:
    """An empty repository, to be thrown away. `git init` would add the person's templates and this host's quirks."""
    with tempfile.TemporaryDirectory(prefix="corral-") as name:
        own = Path(name, ".git")
        for folder in ("objects/pack", "refs/heads", "info"):
            (own / folder).mkdir(parents=True)
        (own / "HEAD").write_text("ref: refs/heads/main\n")
        extension = "" if object_format == "sha1" else f"[extensions]\n\tobjectformat = {object_format}\n"
        (own / "config").write_text(f"[core]\n\trepositoryformatversion = {1 if extension else 0}\n{extension}")
        yield Git(Path(name), {"GIT_DIR": own})


def is_gits_own(path: str) -> bool:
    return bool(_OWN_FOLDER.search(path if path.isascii() else _INVISIBLE.sub("", path)))


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def split(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]
