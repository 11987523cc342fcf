import base64
import io

import pytest
from PIL import Image


async def refused(box, tool, **arguments):
    result = await box.tool(tool, **arguments)
    assert result.is_error, result.text
    return result.text


async def test_written_text_reads_back(box):
    result = await box.tool("write", file_path="/workspace/a/b/é.txt", content="one\r\ntwo €")
    assert result.text == "Created /workspace/a/b/é.txt (12 bytes)."
    assert (await box.tool("read", file_path="a/b/é.txt")).text == "one\r\ntwo €"
    assert "Overwrote" in (await box.tool("write", file_path="a/b/é.txt", content="")).text
    assert (await box.tool("read", file_path="a/b/é.txt")).text == "(empty file)"


async def test_read_takes_a_range(box):
    await box.sh(r"printf '\xef\xbb\xbf' > n; seq 5 >> n")
    assert (await box.tool("read", file_path="n", view_range=[1, 2])).text == "1\n2\n"
    assert (await box.tool("read", file_path="n", view_range=[4, -1])).text == "4\n5\n"
    assert "has 5 lines" in await refused(box, "read", file_path="n", view_range=[6, 9])


async def test_a_big_file_says_where_to_go_on(box):
    await box.sh("seq 100000 > n; (head -c 5000000 /dev/zero | tr '\\0' x; printf '\\nnext') > wide")
    text = (await box.tool("read", file_path="n")).text
    assert text.endswith("18517\n[Lines 1 to 18517 are shown. For more, start view_range at 18518.]")
    assert "Line 1 is cut" in (await box.tool("read", file_path="wide")).text
    assert (await box.tool("read", file_path="wide", view_range=[2, 2])).text == "next"


@pytest.mark.parametrize(
    ("kind", "media_type"),
    [
        ("PNG", "image/png"),
        ("JPEG", "image/jpeg"),
        ("GIF", "image/gif"),
        ("WEBP", "image/webp"),
        ("PDF", "application/pdf"),
    ],
)
async def test_media_are_known_by_their_content(box, kind, media_type):
    Image.new("RGB", (4, 4)).save(content := io.BytesIO(), kind)
    await box.sh(f"base64 -d > Picture.DAT <<< {base64.b64encode(content.getvalue()).decode()}")
    media = (await box.tool("read", file_path="Picture.DAT")).media
    assert (media.media_type, base64.b64decode(media.data)) == (media_type, content.getvalue())


async def test_what_cannot_be_read_or_written_is_explained(box):
    await box.sh("mkdir -p src/lib; touch src/README.md; mkfifo pipe; echo %PDF- > big.pdf; truncate -s 17M big.pdf")
    assert "is a directory, not a file. It holds: README.md, lib/" in await refused(box, "read", file_path="src")
    assert "is a directory" in await refused(box, "write", file_path="src", content="")
    assert "names a directory" in await refused(box, "write", file_path="new/", content="")
    assert "is a file, not a directory" in await refused(box, "write", file_path="big.pdf/x", content="")
    assert "Did you mean /workspace/src/README.md?" in await refused(box, "read", file_path="src/readme.md")
    assert "not a regular file" in await refused(box, "read", file_path="pipe")
    assert "not a regular file" in await refused(box, "read", file_path="/dev/zero")
    assert "not UTF-8 text" in await refused(box, "read", file_path="/bin/true")
    assert "Shrink it" in await refused(box, "read", file_path="big.pdf")
    assert "Read-only file system" in await refused(box, "write", file_path="/app/main.py", content="")


async def test_relative_paths_follow_the_shell_and_forgive_a_forgotten_cd(box):
    await box.sh("echo top > notes; echo top > README; mkdir app; cd app; echo inner > notes")
    for path, text in (("notes", "inner\n"), ("README", "top\n"), ("app/notes", "inner\n"), ("../notes", "top\n")):
        assert (await box.tool("read", file_path=path)).text == text
    for path, place in (("README", "/workspace/app/README"), ("app/new", "/workspace/app/new"), ("~/x", "/mnt/user/x")):
        assert f"Created {place} " in (await box.tool("write", file_path=path, content="")).text


async def test_an_edit_shows_the_changed_lines(box):
    await box.sh("seq 11 30 > n")
    result = await box.tool("edit", file_path="n", old_string="15\n16", new_string=r"\1 .*")
    assert result.text == "Edited /workspace/n. It now reads:\n3\t13\n4\t14\n5\t\\1 .*\n6\t17\n7\t18"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (r"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (r"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (r"a\r\nb\nc\n", "b\nc", "c\nb", b"a\r\nc\nb\n"),
        (r"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (r"\xef\xbb\xbfa caf\xe9\n", "a ", "", b"\xef\xbb\xbfcaf\xe9\n"),
        ("all", "all", "", b""),
    ],
)
async def test_an_edit_keeps_line_endings_and_other_bytes(box, before, old, new, after):
    await box.sh(f"printf '{before}' > f")
    assert not (await box.tool("edit", file_path="f", old_string=old, new_string=new)).is_error
    assert (box.workspace / "f").read_bytes() == after


async def test_links_and_modes_survive_changes(box):
    await box.sh("echo old > run; chmod 750 run; ln -s run soft; ln run hard")
    await box.tool("write", file_path="soft", content="echo one")
    await box.tool("edit", file_path="soft", old_string="one", new_string="two")
    assert await box.sh("readlink soft; stat -c %a run; ./hard") == "run\n750\ntwo"


async def test_several_matches_need_replace_all(box):
    await box.sh(r"printf 'x\ny\nx\n' > f")
    text = await refused(box, "edit", file_path="f", old_string="x", new_string="z")
    assert "occurs 2 times" in text and "lines 1, 3" in text
    assert (
        "in 2 places" in (await box.tool("edit", file_path="f", old_string="x", new_string="z", replace_all=True)).text
    )
    assert (box.workspace / "f").read_text() == "z\ny\nz\n"


async def test_a_failed_match_shows_the_nearest_text(box):
    await box.tool("write", file_path="f", content="def one():\n\treturn 1\n\ndef total(items):\n\treturn sum(items)\n")
    text = await refused(
        box, "edit", file_path="f", old_string="def total(items):\n    return sum(items)", new_string=""
    )
    assert text.endswith("only in whitespace.\n4\tdef total(items):\n5\t\treturn sum(items)")
    text = await refused(box, "edit", file_path="f", old_string="return sum(item)", new_string="")
    assert text.endswith("tab.\n5\t\treturn sum(items)")
    assert "Nothing in the file is like it" in await refused(
        box, "edit", file_path="f", old_string="%%%", new_string=""
    )


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("**/*.py", "src/deep/c.py src/b.py a.py"),
        ("*.py", "a.py"),
        ("/workspace/src/*.{py,md}", "src/d.md src/b.py"),
        ("./src/**/[!b].py", "src/deep/c.py"),
        ("*/?.md", "src/d.md"),
        ("src/de*", "src/deep/"),
        ("node_modules/*", "node_modules/e.py"),
    ],
)
async def test_glob_lists_the_newest_first(box, pattern, names):
    await box.sh(
        "mkdir -p src/deep node_modules; ln -s .. src/loop; "
        "for f in a.py src/b.py src/deep/c.py src/d.md node_modules/e.py; do touch -d @$((++n)) $f; done"
    )
    assert (await box.tool("glob", pattern=pattern)).text.split() == [f"/workspace/{name}" for name in names.split()]


async def test_glob_says_what_it_left_out(box):
    await box.sh("touch {1..250}.txt")
    assert (
        (await box.tool("glob", pattern="*.txt")).text.splitlines()[200].startswith("[These are the newest 200 of 250")
    )
    assert (await box.tool("glob", pattern="*.py")).text == "no matches"
    assert "does not exist" in await refused(box, "glob", pattern="*", path="nowhere")


async def test_grep_searches_text_files(box):
    await box.sh(
        r"mkdir .git src; printf 'x\r\nNeedle\r\n' > src/a.py; echo needle | tee b.md > .git/c; "
        r"printf 'needle\0' > binary; mkfifo pipe"
    )
    assert (
        await box.tool("grep", pattern="[Nn]eedle$")
    ).text == "/workspace/b.md:1:needle\n/workspace/src/a.py:2:Needle"
    assert (
        await box.tool("grep", pattern="needle", glob="*.py", ignore_case=True)
    ).text == "/workspace/src/a.py:2:Needle"
    assert (await box.tool("grep", pattern="needle", path="src/a.py")).text == "no matches"
    assert (await refused(box, "grep", pattern="call(")).startswith("pattern: missing )")


async def test_grep_is_bounded_in_size_and_time(box):
    await box.sh("seq 100000 > n; printf '%050000dneedle%050000d' 0 0 > wide")
    assert (await box.tool("grep", pattern="1")).text.endswith("Narrow the pattern, path or glob.]")
    text = (await box.tool("grep", pattern="needle")).text
    assert "needle" in text and len(text) < 600
    result = await box.call("grep", {"pattern": "(0+)+x", "path": "wide"}, seconds=0.2)
    assert result.is_error and "Timed out" in result.text


async def test_a_full_disk_leaves_the_old_content_whole(start):
    box = await start(limits={"memory_mb": 32})  # Which makes /dev/shm a small disk.
    await box.bash("cd /dev/shm; echo old > f; cat /dev/zero > filler")
    assert "No space left" in await refused(box, "write", file_path="f", content="new" * 10_000)
    assert "No space left" in await refused(box, "edit", file_path="f", old_string="old", new_string="new" * 10_000)
    assert await box.sh("cat f") == "old"
