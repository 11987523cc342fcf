"""A program that reads a PDF from stdin. A small PDF can take any amount of time and memory, so it runs apart.

Usage: pdf_reader.py PAGES CHARACTERS. It prints the page count, and the text unless the PDF has at most PAGES pages.
"""

import json
import resource
import sys
from io import BytesIO

from pypdf import PdfReader

_CPU_SECONDS = 30
_MEMORY_BYTES = 1 << 30


def main(most_pages: int, most_characters: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    reader = PdfReader(BytesIO(sys.stdin.buffer.read()))
    pages = len(reader.pages)
    whole = 0 < pages <= most_pages and not reader.is_encrypted
    print(json.dumps({"pages": pages} if whole else {"pages": pages, "text": _text(reader, most_characters)}))


def _text(reader: PdfReader, most_characters: int) -> str:
    text = ""
    for number, page in enumerate(reader.pages, 1):
        if words := page.extract_text().strip():
            text += f"[Page {number}]\n{words}\n"
        if len(text) > most_characters:
            return f"{text[:most_characters]}\n[Cut off in page {number} of {len(reader.pages)}.]"
    return text


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
