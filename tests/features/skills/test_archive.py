import io
import re
import stat
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.domain import skill_file
from corral.domain.errors import Invalid
from corral.features.skills.archive import Member, pack
from tests.support.skills import skill_text, zipped

TEXT = skill_text("tidy", "Sweep.", "Tidies up.")
GOOD = {"tidy/SKILL.md": TEXT}


def pack_zip(entries, **more):
    return pack([Member("upload.zip", zipped(entries, **more))])


def link(path):
    entry = zipfile.ZipInfo(path)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    "entries",
    [
        {"tidy/": "", "tidy/SKILL.md": TEXT, "tidy/a/b": "b", "tidy/.DS_Store": "", "__MACOSX/tidy/._SKILL.md": ""},
        {"SKILL.md": TEXT, "a/b": "b"},
        {"./Tidy v2/skill.md": TEXT, "./Tidy v2/a/b": "b"},
        {"tidy\\a\\": "", "tidy\\a\\b": "b", "tidy\\SKILL.md": TEXT},
    ],
)
def test_a_zip_as_people_make_it_is_the_same_skill_as_its_files(entries):
    assert pack_zip(entries) == pack([Member("tidy/SKILL.md", TEXT.encode()), Member("tidy/a/b", b"b")])


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (GOOD | {"tidy/../../x": ""}, "'tidy/../../x' must be a relative path"),
        (GOOD | {"tidy\\..\\x": ""}, "must be a relative path"),
        (GOOD | {"/tmp/x": ""}, "'/tmp/x' must be a relative path"),
        (GOOD | {link("tidy/key"): "../key"}, "'tidy/key' is a link"),
        (GOOD | {"tidy/zeros": bytes(31 << 20)}, "'tidy/zeros' has 32,505,856 bytes"),
        (GOOD | {"other/x": ""}, "'other/x' is outside tidy/"),
        (GOOD | {"tidy/a": "", "tidy/a/b": ""}, "'tidy/a' is both a file and a folder"),
        (GOOD | {"tidy/./SKILL.md": ""}, "is given twice"),
        (GOOD | {"tidy/a\nb": ""}, "no control characters"),
        (GOOD | {f"tidy/{number}": "" for number in range(2000)}, "at most 2,000 files"),
        ({"tidy/docs/SKILL.md": TEXT}, "no SKILL.md in the top folder"),
        ({"tidy/SKILL.md": TEXT.encode("utf-16")}, "not UTF-8"),
        ({"tidy/SKILL.md": "Sweep."}, "SKILL.md: description:"),
        ({"tidy/SKILL.md": skill_text("../tidy")}, "SKILL.md: name: '../tidy'"),
        ({"tidy/SKILL.md": skill_text("tidy", description="x" * 1025)}, "at most 1,024 characters"),
        ({"tidy/SKILL.md": "\n---\nname: tidy\ndescription: 'open' and\n---\n"}, "SKILL.md: line 4:"),
        ({"tidy/SKILL.md": "---\nname: tidy\n"}, "no closing"),
        ({"tidy/SKILL.md": f"```yaml\n{TEXT}\n```"}, "SKILL.md: line 2: front matter has to open the file"),
        ({"tidy/SKILL.md": "```yaml\r\nname: tidy\r\n```"}, "SKILL.md: line 1: front matter has to open the file"),
        ({"tidy/SKILL.md": skill_text("tidy", description="a\0")}, "line 3: the control character"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_by_its_entry(entries, words):
    with pytest.raises(Invalid, match=re.escape(words)):
        pack_zip(entries)


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("\ufeff" + TEXT.replace("\n", "\r\n"), "Tidies up."),
        ("---\nDescription: Tidies up.\nallowed-tools: [Read]\nmetadata:\n  by: us\n---\nSweep.", "Tidies up."),
        (skill_text("tidy", "Sweep.", 'Use when: "issue #7" is open'), 'Use when: "issue #7" is open'),
        (skill_text("tidy", "Sweep.", ">\n  Tidies\n  up."), "Tidies up."),
        (skill_text("tidy", "Sweep.", "Tidies\n  up."), "Tidies up."),
        (skill_text("tidy", "Sweep.", "no"), "no"),
        (TEXT.replace(": ", ":\N{NO-BREAK SPACE}"), "Tidies up."),
    ],
)
def test_a_skill_file_is_read_as_people_write_it(text, description):
    assert skill_file.check(text, "Tidy") == skill_file.SkillFile("tidy", description, "Sweep.")


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_zip_is_refused_or_read(data):
    damaged = bytearray(zipped(GOOD | {"tidy/a": "a" * 99}))
    for at, byte in data.draw(st.lists(st.tuples(st.integers(2, len(damaged) - 1), st.integers(0, 255)), max_size=4)):
        damaged[at] = byte
    with suppress(Invalid):
        names = zipfile.ZipFile(io.BytesIO(pack([Member("a.zip", bytes(damaged))]).zip)).namelist()
        assert "tidy/SKILL.md" in names and all(name.startswith("tidy/") and "/../" not in name for name in names)
