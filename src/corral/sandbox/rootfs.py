"""The read-only part of a bubblewrap sandbox: the host's programs, a small /etc, a Python and the guest."""

import re
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from corral.domain.binds import Bind
from corral.sandbox import bundle
from corral.sandbox.folder import TREES, Folder

USER, UID, HOSTNAME = "agent", 1000, "sandbox"
GUEST = "/opt/corral/guest.zip"
SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/opt/corral/bin"
SCRATCH, SCRATCH_BYTES = "/run/corral", 64 << 20
ENVIRONMENT = {"USER": USER, "SHELL": "/bin/bash"}
SYSTEM_PYTHON = Path("/usr/bin/python3")

_TOP_LEVEL = [Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64")]
# What programs need of /etc. The rest may hold credentials, such as a registry's token in pip.conf.
_HOST_ETC = (
    "alternatives ld.so.cache os-release mime.types protocols services fonts terminfo python3* java* R texmf "
    "matplotlibrc ImageMagick* libreoffice maven/m2.conf maven/logging ssl/certs ssl/openssl.cnf crypto-policies "
    "pki/ca-trust pki/tls/certs ca-certificates/extracted"
)


@dataclass(frozen=True, slots=True)
class Rootfs:
    python: str
    binds: list[Bind]
    links: dict[str, str]


def build(folder: Folder) -> Rootfs:
    python, python_folders = _python()
    own = write_system(folder, UID, UID)
    (programs := folder.system / "bin").mkdir()
    programs.chmod(0o755)
    (programs / "python3").symlink_to(python)
    (programs / "python").symlink_to(SYSTEM_PYTHON if SYSTEM_PYTHON.exists() else python)
    shared = [path for path in _TOP_LEVEL if path.is_dir() and not path.is_symlink()]
    shared += [path for pattern in _HOST_ETC.split() for path in Path("/etc").glob(pattern) if path.exists()]
    binds = [Bind(path, str(path)) for path in (*shared, *python_folders)]
    links = {str(path): str(path.readlink()) for path in _TOP_LEVEL if path.is_symlink()}
    return Rootfs(str(python), [*binds, *own], links | {"/var/tmp": "/tmp"})


def _python() -> tuple[Path, list[Path]]:
    """The system's Python if the guest can run on it, or else the server's own with the paths that it needs."""
    system = SYSTEM_PYTHON.resolve()
    version = re.fullmatch(r"python3\.(\d+)", system.name)
    if version and int(version[1]) >= 11 and any(Path("/usr").glob(f"lib*/{system.name}/ctypes")):
        return system, []
    # Not the whole prefix, which may be a home folder. Paths stay as they are, since the binary has them built in.
    prefix = Path(sys.base_prefix)
    own = prefix / "bin" / f"python{sysconfig.get_config_var('LDVERSION')}"
    paths = dict.fromkeys([own, prefix / "lib", prefix / sys.platlibdir])
    return own, [path for path in paths if not path.is_relative_to("/usr")]


def write_system(folder: Folder, uid: int, gid: int) -> list[Bind]:
    """The guest, and the files of /etc that are the sandbox's own. A container has these too."""
    etc = {
        "passwd": f"{USER}:x:{uid}:{gid}::{TREES['home']}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
        "group": f"{USER}:x:{gid}:\nnogroup:x:65534:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        "gitconfig": f"[user]\nname = Agent\nemail = {USER}@{HOSTNAME}.invalid\n",
    }
    shutil.rmtree(system := folder.system, ignore_errors=True)
    system.mkdir()
    system.chmod(0o755)
    files = {name: text.encode() for name, text in etc.items()} | {Path(GUEST).name: bundle.archive()}
    for name, content in files.items():
        (system / name).write_bytes(content)
        (system / name).chmod(0o644)
    return [*(Bind(system / name, f"/etc/{name}") for name in etc), Bind(system, str(Path(GUEST).parent))]
