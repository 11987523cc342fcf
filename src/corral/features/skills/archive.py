"""From the files that a user sends to the one form in which a skill is kept: a zip with a top folder of its name."""

import io
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from corral.domain import skill_file
from corral.domain.errors import Invalid
from corral.domain.skill_file import SKILL_FILE

MOST_BYTES, MOST_FILES = 30 * 2**20, 2000

_LONGEST_SKILL_FILE = 2**20
_LITTER = {"__MACOSX", ".DS_Store", "Thumbs.db", ".git"}
_ENCRYPTED = 0x1


@dataclass(frozen=True, slots=True)
class Member:
    path: str
    content: bytes
    executable: bool = False


@dataclass(frozen=True, slots=True)
class Packed:
    name: str
    description: str
    zip: bytes


def pack(uploaded: Sequence[Member]) -> Packed:
    """Takes the skill's files, or one zip of them. The same files always make the same bytes."""
    is_zip = len(uploaded) == 1 and (uploaded[0].content[:2] == b"PK" or uploaded[0].path.lower().endswith(".zip"))
    folder, members = _unwrapped(_checked(list(_unzipped(uploaded[0])) if is_zip else uploaded))
    content = members[SKILL_FILE].content
    try:
        if len(content) > _LONGEST_SKILL_FILE:
            raise Invalid("it is larger than 1 MiB: move details to other files, and name those in it")
        skill = skill_file.check(content.decode("utf-8-sig"), folder)
    except UnicodeDecodeError:
        raise Invalid(f"{SKILL_FILE} is not UTF-8 text. Save it as UTF-8.") from None
    except Invalid as error:
        raise Invalid(f"{SKILL_FILE}: {error.message}") from None
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, member in sorted(members.items()):
            entry = zipfile.ZipInfo(f"{skill.name}/{path}")
            runs = member.executable or member.content.startswith(b"#!")  # A form carries no modes.
            entry.external_attr = (stat.S_IFREG | (0o755 if runs else 0o644)) << 16
            archive.writestr(entry, member.content, zipfile.ZIP_DEFLATED)
    return Packed(skill.name, skill.description, buffer.getvalue())


def unpack(packed: bytes, target: Path) -> None:
    """Of a zip that `pack` made."""
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for entry in archive.infolist():
            path = target / entry.filename.partition("/")[2]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.read(entry))
            path.chmod(stat.S_IMODE(entry.external_attr >> 16))


def instructions(packed: bytes, name: str) -> str:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        return archive.read(f"{name}/{SKILL_FILE}").decode("utf-8-sig").replace("\r\n", "\n")


def _unzipped(upload: Member) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(io.BytesIO(upload.content)) as archive:
            _check_entries(entries := archive.infolist())
            for entry in entries:
                if not entry.filename.endswith(("/", "\\")):
                    with archive.open(entry) as file:  # An entry may hold far more than it declares.
                        yield Member(
                            entry.filename, file.read(entry.file_size), bool(entry.external_attr >> 16 & 0o100)
                        )
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise _refused(upload.path, f"is not a zip that can be read: {str(error)[:200]}") from None


def _check_entries(entries: Sequence[zipfile.ZipInfo]) -> None:
    """Before anything is inflated."""
    if len(entries) > 5 * MOST_FILES:  # Folders and litter have entries too.
        raise _too_many()
    for entry in entries:
        _parts(entry.filename)
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise _refused(entry.filename, "is a link or a special file. A skill may hold only files and folders")
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _refused(entry.filename, "must be stored or deflated, with no password")
    _check_size({entry.filename: entry.file_size for entry in entries}, sum(entry.file_size for entry in entries))


def _checked(given: Sequence[Member]) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for member in given:
        if not (parts := _parts(member.path)):
            raise _refused(member.path, "is not the name of a file")
        if _LITTER.isdisjoint(parts) and members.setdefault("/".join(parts), member) is not member:
            raise _refused(member.path, "is given twice")
    if len(members) > MOST_FILES:
        raise _too_many()
    sizes = {path: len(member.content) for path, member in members.items()}
    _check_size(sizes, sum(sizes.values()))
    if both := members.keys() & {str(folder) for path in members for folder in PurePosixPath(path).parents}:
        raise _refused(min(both), "is both a file and a folder")
    return members


def _unwrapped(members: dict[str, Member]) -> tuple[str, dict[str, Member]]:
    """The name of the top folder, if there is one, and the files by their paths in it."""
    found = [path for path in members if path.count("/") <= 1 and path.split("/")[-1].lower() == SKILL_FILE.lower()]
    if not found:
        raise Invalid(f"files: there is no {SKILL_FILE} in the top folder. Send it as NAME/{SKILL_FILE}.")
    main = min(found, key=lambda path: (path.count("/"), path))
    prefix = main[: -len(SKILL_FILE)]
    if stray := next((path for path in members if not path.startswith(prefix)), None):
        raise _refused(stray, f"is outside {prefix}. All files must be in one top folder")
    inside = {path.removeprefix(prefix): member for path, member in members.items() if path != main}
    return prefix.rstrip("/"), inside | {SKILL_FILE: replace(members[main], executable=False)}


def _parts(path: str) -> tuple[str, ...]:
    parts = PurePosixPath(path.replace("\\", "/")).parts
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", path):
        raise _refused(path, "must be a relative path with no '..'")
    too_long = len(path.encode()) > 1024 or len(parts) > 32 or any(len(part.encode()) > 255 for part in parts)
    if too_long or re.search(r"[\x00-\x1f\x7f]", path):
        raise _refused(path, "may have at most 1,024 bytes and 32 names of 255 bytes, and no control characters")
    return parts


def _check_size(sizes: dict[str, int], total: int) -> None:
    if total > MOST_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        limit = f"A skill's files may total {MOST_BYTES // 2**20} MiB unpacked, and these total {total:,} bytes"
        raise _refused(largest, f"has {sizes[largest]:,} bytes. {limit}")


def _too_many() -> Invalid:
    return Invalid(f"files: a skill may have at most {MOST_FILES:,} files")


def _refused(path: str, reason: str) -> Invalid:
    return Invalid(f"files: {path[:200]!r} {reason}.")
