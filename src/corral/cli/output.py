"""Answers go to stdout, and everything else to stderr."""

import io
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, TypeVar

from corral.cli.text import plain

T = TypeVar("T")


def answer(data: Any, text: str, *, as_json: bool) -> None:
    if as_json:
        print_json(data)
    elif text:
        print(plain(text), flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(data), flush=True)  # Escaped to ASCII, so it is safe for a terminal too.


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


class Recording(io.TextIOWrapper):
    """Keeps what commands print, for a conversation or an editor to show in its own way."""

    def __init__(self, *, for_terminal: bool) -> None:
        super().__init__(io.BytesIO(), "utf-8", "replace", write_through=True)
        self._for_terminal = for_terminal

    def isatty(self) -> bool:
        return self._for_terminal

    def run(self, work: Callable[[], T]) -> T:
        with redirect_stdout(self), redirect_stderr(self):
            return work()

    def text(self) -> str:
        self.seek(0)
        return self.read().rstrip()
