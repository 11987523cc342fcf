"""Runs one property that needs no fixture under atheris, which follows coverage: FILE::TEST [SECONDS]."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris


def main(target, seconds="60"):
    file, name = target.split("::")
    with atheris.instrument_imports(include=["corral", "h11", "yaml", "zipfile"]):
        test = getattr(import_module(f"tests.fuzz.{Path(file).stem}"), name)
    folder = Path(tempfile.mkdtemp(prefix="corral-fuzz-"))
    print(f"The inputs, and any that fails, are kept in {folder}")
    (corpus := folder / "corpus").mkdir()
    for number, sample in enumerate(test.samples):
        (corpus / str(number)).write_bytes(sample)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word[:60]) for word in test.words if word)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    options = {"max_total_time": seconds, "timeout": 20, "dict": folder / "words", "artifact_prefix": f"{folder}/"}
    atheris.Setup([sys.argv[0], str(corpus), *(f"-{key}={value}" for key, value in options.items())], test.check)
    atheris.Fuzz()


main(*sys.argv[1:])
