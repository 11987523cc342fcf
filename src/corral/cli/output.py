"""Answers go to stdout, and everything else to stderr."""

import json
import sys
from typing import Any

from corral.cli.text import plain


def answer(data: Any, text: str, *, as_json: bool) -> None:
    if as_json:
        print_json(data)
    elif text:
        print(plain(text), flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(data), flush=True)  # Escaped to ASCII, so it is safe for a terminal too.


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)
