"""What the model is told of its resources. It comes from their records alone, so it waits for no copy or clone."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from corral.domain import json
from corral.domain.resources.session_resources import UPLOADS, Branch, Commit, FileCopy, Repository, SessionResource

_MOST_NAMED = 50


def briefing(resources: Sequence[SessionResource], uploads: PurePosixPath) -> str:
    """`uploads` is where commands find the uploads folder."""
    files, repositories = [], []
    for resource in resources:
        if isinstance(resource.content, FileCopy):
            files.append(_file(uploads / PurePosixPath(resource.mount_path).relative_to(UPLOADS), resource.content))
        elif isinstance(resource.content, Repository):
            repositories.append(_repository(resource.mount_path, resource.content))
    if len(files) > _MOST_NAMED:
        files[_MOST_NAMED:] = [f"- and {len(files) - _MOST_NAMED} more in {uploads}"]
    sections = {
        "The user has given you these files. They are read-only, so copy one to change it:": files,
        "These Git repositories are cloned for you. Any credentials are added outside the sandbox:": repositories,
    }
    return "\n\n".join("\n".join([heading, *lines]) for heading, lines in sections.items() if lines)


def _file(path: PurePosixPath, file: FileCopy) -> str:
    name = "" if path.name == file.filename else f"uploaded as {json.text(file.filename)}, "
    return f"- {path} ({name}{file.size_bytes:,} bytes)"


def _repository(path: str, repository: Repository) -> str:
    match repository.checkout:
        case Branch(name=name):
            return f"- {path}: {repository.url}, on branch {name}"
        case Commit(sha=sha):
            return f"- {path}: {repository.url}, at commit {sha}"
    return f"- {path}: {repository.url}"
