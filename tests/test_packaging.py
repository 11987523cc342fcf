"""The ways to get Corral: a wheel, and a checkout's scripts."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from corral import __version__
from corral.cli import COMMANDS
from corral.testing import Call, ScriptedProvider, plan
from tests.support.terminal import Shell, clean_environment

ROOT = Path(__file__).parent.parent
UV = shutil.which("uv") or ROOT / ".tools/bin/uv"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_the_wheel_does_a_task_with_only_its_declared_dependencies(tmp_path):
    run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    wheel = tmp_path / f"corral_agents-{__version__}-py3-none-any.whl"
    sources = {str(path.relative_to(ROOT / "src")) for path in (ROOT / "src/corral").rglob("*.*")}
    assert {name for name in sources if "__pycache__" not in name} <= set(zipfile.ZipFile(wheel).namelist())

    run(UV, "venv", "--python", sys.executable, tmp_path / "env")
    run(UV, "pip", "install", "--python", tmp_path / "env", "--constraints", ROOT / "requirements.lock", wheel)
    with ScriptedProvider() as model:
        shell = Shell.under(tmp_path, model.config())
        corral, options = tmp_path / "env/bin/corral", {"cwd": tmp_path, "env": shell.env}
        try:
            done = run(corral, "run", plan(Call("bash", {"command": "echo $((6*7))"}), "Installed."), **options)
        finally:
            run(corral, "down", **options)
    assert done.stdout == "Installed.\n" and "│ 42" in done.stderr


def test_the_lock_file_pins_every_dependency_and_names_no_address():
    lock = (ROOT / "requirements.lock").read_text()
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", lock, re.MULTILINE))
    project = PROJECT["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values(), PROJECT["dependency-groups"]["dev"]]
    for wanted in (Requirement(line) for group in groups for line in group):
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"{wanted}: run `bin/setup lock`"
    assert "://" not in lock


def test_help_imports_nothing_heavy():
    done = run(sys.executable, "-X", "importtime", "-m", "corral", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"rich", "httpx2", "pydantic", "anthropic"}


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/terminal.md").read_text()
    assert [name for name in COMMANDS if f"`corral {name}" not in manual] == []


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    for folder in ("bin", "src"):
        shutil.copytree(ROOT / folder, root / folder)
    for name in ("pyproject.toml", "requirements.lock", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, root)
    return root


def path_with(folder, *programs):
    folder.mkdir()
    for program in programs:
        (folder / Path(program).name).symlink_to(shutil.which(program))
    return folder


def test_a_fresh_checkout_sets_itself_up_once_even_when_started_twice(checkout, tmp_path):
    link = tmp_path / "corral"
    link.symlink_to(checkout / "bin/corral")
    tools = path_with(tmp_path / "tools", UV)
    # Compiling every dependency would take most of this test's time.
    (tools / "uv").rename(tools / "real-uv")
    (tools / "uv").write_text('#!/bin/bash\nexec real-uv "${@/--compile-bytecode/--no-compile-bytecode}"\n')
    (tools / "uv").chmod(0o755)
    env = clean_environment() | {"PATH": f"{tools}:{os.environ['PATH']}"}

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([link, "--version"], cwd="/", env=env, **pipes) for _ in range(2)]
    outputs, notes = zip(*(process.communicate() for process in both), strict=True)
    assert outputs == (f"corral {__version__}\n",) * 2, notes
    assert "".join(notes).count("installing Python packages") == 1
    assert run(link, "--version", env=env).stderr == ""
    assert not list(checkout.glob(".venv/lib/*/site-packages/xllamacpp"))

    # A user without bubblewrap or the right to install it.
    bare = path_with(tmp_path / "bare", "readlink", "uname", "mkdir", "flock")
    for name, script in {"id": "echo 1000", "apt-get": "exit 100"}.items():
        (bare / name).write_text(f"#!/bin/sh\n{script}\n")
        (bare / name).chmod(0o755)
    advised = run(link, "--version", env=env | {"PATH": str(bare)})
    assert "run: sudo sh -c 'apt-get update -qq && apt-get install -qq -y bubblewrap'" in advised.stderr

    moved = checkout.rename(tmp_path / "moved")
    assert run(moved / "bin/corral", "--version", env=env).stdout == f"corral {__version__}\n"
