from corral.testing import plan
from tests.support.server import bash

UPLOADS, OUT = "/mnt/session/uploads", "/mnt/session/outputs"


def test_files_go_in_and_outputs_come_out(cli):
    cli.write("data/a ñ.csv", "1\n")
    cli.write("b.csv", "2\n")
    task = plan(bash(f"mkdir -p {OUT}/sub; cat {UPLOADS}/* > {OUT}/sub/all"))
    result = cli.json("run", "--file", "data/a ñ.csv", "--file", "b.csv", "--out", "new/out", task)
    assert result["outputs"] == ["new/out/sub/all"] and (cli.cwd / "new/out/sub/all").read_text() == "1\n2\n"

    cli.write("b.csv", "3\n")
    done = cli("run", "-c", "--file", "b.csv", "--out", "new/out", plan(bash(f"cat {UPLOADS}/* > {OUT}/sub/all")))
    assert "Saved 1 file" in done.stderr and (cli.cwd / "new/out/sub/all").read_text() == "1\n3\n"
    assert all(file["scope"] for file in cli.api("GET", "/v1/files")["data"])


def test_outputs_never_land_outside_the_folder(cli):
    kept, out = cli.write("elsewhere/kept", "mine"), cli.cwd / "out"
    out.mkdir()
    (out / "folder").symlink_to(kept.parent)
    (out / "file").symlink_to(kept)
    task = plan(bash(f"cd {OUT}; mkdir folder .git; echo theirs | tee file folder/kept .git/config"))
    done = cli("run", "--out", "out", task, code=1)
    assert "would land outside" in done.stderr and not (out / ".git").exists()
    assert (kept.read_text(), (out / "file").read_text()) == ("mine", "theirs\n")


def test_a_mistake_is_found_before_anything_starts(cli):
    cli.write("a/same", "")
    cli.write("same", "")
    for arguments, complaint in [
        (["--file", "absent"], "no such file"),
        (["--file", "a"], "not a regular file"),
        (["--file", "same", "--file", "a/same"], "would both be"),
        (["--out", "same/out"], "not a folder"),
        (["--out", "out", "--detach"], "cannot go with --detach"),
    ]:
        assert complaint in cli("run", *arguments, "hi", code=2).stderr
