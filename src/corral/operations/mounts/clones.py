"""Cloning a repository into /workspace. Git runs in a throwaway sandbox, and the proxy adds the token."""

import errno
import hashlib
import os
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from corral.domain.binds import Bind
from corral.domain.errors import CorralError
from corral.domain.events.session import RepositoryErrorType, RepositoryProblem, RetryStatus
from corral.domain.resources.session_resources import WORKSPACE, Branch, Commit, Repository
from corral.egress import Credential, Grant
from corral.hands.errands import Errand, Errands
from corral.net import Network, addresses
from corral.sandbox import trees
from corral.sandbox.folder import Folder

CLONE_SECONDS = 900

# The marks of finished clones are kept among the agent's own files, so they go wherever those are copied or restored.
_MARKS = ("home", ".corral", "cloned")
_OCCUPIED = "something else is already there"
_STALL = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
_AT_COMMIT = """
git clone --quiet --no-checkout -- "$1" . || exit
git cat-file -e "$2^{commit}" 2>/dev/null || git fetch --quiet origin "$2" 2>/dev/null
git cat-file -e "$2^{commit}" 2>/dev/null || { echo "commit $2 not found in upstream origin"; exit 1; }
git checkout --quiet --detach "$2^{commit}"
"""
_CAUSES: dict[RepositoryErrorType, str] = {
    "repository_checkout_error": r"not found in upstream|Could not find remote branch",
    "repository_authentication_error": r"could not read (Username|Password)|Authentication failed|error: 401",
    "repository_forbidden_error": r"returned error: 403",
    "repository_not_found_error": r"repository '.*' not found|returned error: 404",
}
_ADVICE: dict[RepositoryErrorType, str] = {
    "repository_authentication_error": " The host wants a valid authorization_token.",
    "repository_forbidden_error": " The authorization_token does not give access to it.",
}


def grant_for(url: str, token: str | None) -> Grant:
    """Most hosts take any user name with a token. For the others, the token is given as USER:TOKEN."""
    hosts = frozenset({addresses.canonical(urlsplit(url).hostname or "")})
    if token is None:
        return Grant(hosts=hosts)
    user, _, password = token.partition(":") if ":" in token else ("x-access-token", "", token)
    bare = url.rstrip("/").removesuffix(".git")
    return Grant(hosts=hosts, credentials=tuple(Credential.basic(at, user, password) for at in (bare, f"{bare}.git")))


def is_cloned(folder: Folder, path: PurePosixPath) -> bool:
    """True even if the agent has since moved or deleted the clone."""
    with suppress(OSError), trees.entered(folder.root, (*_MARKS, _mark(path))):
        return True
    return False


@dataclass(frozen=True, slots=True)
class Cloner:
    errands: Errands
    network: Network

    async def clone(
        self, folder: Folder, drafts: Path, path: PurePosixPath, repository: Repository, grant: Grant
    ) -> RepositoryProblem | None:
        """The clone appears whole or not at all."""
        draft = drafts / secrets.token_hex(8)
        try:
            if not _holds_a_clone(folder, path):
                await self.network.route(urlsplit(repository.url).hostname or "")  # Git would not name the rule.
                _make_draft(folder, draft)
                errand = Errand(
                    _command(repository), CLONE_SECONDS, [Bind(draft, str(WORKSPACE), False)], _STALL, grant
                )
                done = await self.errands.run(errand)
                if done.code != 0:
                    return _problem(repository, path, _cause(done.output), done.output.strip()[-600:])
                with trees.entered(folder.root, path.parts[1:-1], create=True) as parent:
                    os.rename(draft, path.name, dst_dir_fd=parent)
        except CorralError as error:
            return _problem(repository, path, "repository_clone_error", error.message)
        except OSError as error:
            in_the_way = error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.ELOOP)
            return _problem(repository, path, "repository_clone_error", _OCCUPIED if in_the_way else error.strerror)
        with suppress(OSError), trees.entered(folder.root, (*_MARKS, _mark(path)), create=True):
            pass
        return None


def _holds_a_clone(folder: Folder, path: PurePosixPath) -> bool:
    """As it does after a crash just before the mark was made. Raises `OSError` if it holds anything else."""
    with suppress(FileNotFoundError), trees.entered(folder.root, path.parts[1:]) as target:
        names = [entry.name for entry in os.scandir(target)]
        if names and ".git" not in names:
            raise OSError(errno.ENOTEMPTY, _OCCUPIED)
        return bool(names)
    return False


def _make_draft(folder: Folder, draft: Path) -> None:
    """It has the workspace's owner, so the errand runs as that user, and the agent can write what it leaves."""
    draft.mkdir(parents=True)
    draft.chmod(0o755)
    owner = folder.tree("workspace").stat()
    if owner.st_uid != os.geteuid():
        os.chown(draft, owner.st_uid, owner.st_gid)


def _command(repository: Repository) -> Sequence[str]:
    match repository.checkout:
        case Commit(sha=sha):
            return ["sh", "-c", _AT_COMMIT, "clone", repository.url, sha]
        case Branch(name=name):
            return ["git", "clone", "--quiet", f"--branch={name}", "--", repository.url, "."]
    return ["git", "clone", "--quiet", "--", repository.url, "."]


def _cause(output: str) -> RepositoryErrorType:
    return next((kind for kind, words in _CAUSES.items() if re.search(words, output)), "repository_clone_error")


def _problem(
    repository: Repository, path: PurePosixPath, kind: RepositoryErrorType, detail: str | None
) -> RepositoryProblem:
    message = f"{repository.url} could not be cloned to {path}: {(detail or '').rstrip('.')}.{_ADVICE.get(kind, '')}"
    retrying = RetryStatus(type="retrying")
    return RepositoryProblem(type=kind, repository_url=repository.url, message=message, retry_status=retrying)


def _mark(path: PurePosixPath) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:16]
