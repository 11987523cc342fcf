"""Skills, and workspaces that have guides or skills."""

import io
import shlex
import zipfile

from corral.testing import Call
from tests.support.origins import git
from tests.support.server import bash


def skill_text(name, body="Round half to even.", description=None):
    return f"---\nname: {name}\ndescription: {description or f'All about {name}.'}\n---\n{body}\n"


def upload(corral, name, body="Round half to even.", to=None, **others):
    files = [(f"{name}/SKILL.md", skill_text(name, body).encode())]
    files += [(f"{name}/{path}", content) for path, content in others.items()]
    return corral.beta.skills.versions.create(to.id, files=files) if to else corral.beta.skills.create(files=files)


def custom(skill, **more):
    return {"type": "custom", "skill_id": skill.id, **more}


def zipped(entries, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content, compression)
    return buffer.getvalue()


def read(path):
    return Call("read", {"file_path": path})


def writing(files):
    steps = [
        f'mkdir -p "$(dirname {shlex.quote(path)})"; printf %s {shlex.quote(text)} > {shlex.quote(path)}'
        for path, text in files.items()
    ]
    return bash("; ".join(steps))


def repository(origin, name, files, links=(), **more):
    """The resource for a new repository with these files."""
    url, folder = origin.repository(name), origin.home / f"{name}.git"
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    for path, target in dict(links).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).symlink_to(target)
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-m", "files")
    return {"type": "github_repository", "url": url, **more}


def told(request):
    """All that a request shows the model, but for the plan that steers it and its own calls."""
    texts = [item.text for item in request.items if not item.text.startswith("Follow plan")]
    return "\n".join([request.system, *texts])
