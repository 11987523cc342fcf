"""A person's project, and sessions that work on copies of it."""

import os
import re
import stat
import subprocess

from corral.cli import directory, sessions
from corral.cli.client import Address, Client
from tests.support.server import Session, bash, said


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def read(self, name):
        return (self.path / name).read_text()

    def sh(self, command):
        who = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        done = subprocess.run(["bash", "-ec", command], cwd=self.path, env=os.environ | who, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def commit(self, subject="Start"):
        self.sh(f"test -e .git || git init -qb main --template=; git add -A; git commit -qm '{subject}'")
        return self

    def state(self, *, with_git=False):
        """Each file's mode and bytes, and each link's target."""
        found = {}
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path)
            if (with_git or ".git" not in name.parts) and (path.is_symlink() or not path.is_dir()):
                mode = stat.S_IMODE(path.lstat().st_mode)
                found[str(name)] = str(path.readlink()) if path.is_symlink() else (mode, path.read_bytes())
        return found


class Run(Session):
    """A session on a copy of a folder, driven through the SDK and the terminal's functions."""

    def __init__(self, corral, folder=None, session_id=None):
        self.client = Client(Address(corral.url, corral.key))
        if not session_id:
            session_id = corral.session(extra_body=directory.send(self.client, folder) if folder else {}).id
        super().__init__(corral, session_id)

    @property
    def handle(self):
        return sessions.find(self.client, self.id)

    def sh(self, command):
        (result,) = self.do(bash(command))
        assert not result.is_error, said(result)
        return re.sub(r"^\[This is a new shell.*\n?", "", said(result))

    def diff(self, **options):
        return directory.diff(self.handle, **options)

    def apply(self, **options):
        applied = directory.apply(self.handle, **options)
        return {file["path"]: file["result"] for file in applied.data["files"]}

    def bring_in(self, path=None):
        directory.bring_in(self.client, self.handle, path)
