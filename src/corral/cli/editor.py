"""Has a person change some text in their own editor."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corral.cli import output
from corral.cli.failure import Usage


@contextmanager
def edited(text: str) -> Iterator[str]:
    """If what is done with the new text fails, the file stays, so that the person's words are not lost."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="corral-", suffix=".md", delete=False) as file:
        file.write(f"{text}\n")
    path = Path(file.name)
    # As for Git, the variable is a line of shell. Stdout is kept for the answer.
    code = subprocess.run(["sh", "-c", f'{editor} "$1"', editor, path], stdout=sys.stderr).returncode
    changed = path.read_text("utf-8-sig", "replace").rstrip()
    if code or not changed:
        path.unlink()
        raise Usage(f"{f'`{editor}` exited with {code}' if code else 'The message is empty'}, so nothing was changed.")
    try:
        yield changed
    except Exception:
        output.note(f"Your text is kept in {path}.")
        raise
    path.unlink()
