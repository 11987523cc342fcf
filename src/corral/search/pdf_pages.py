"""A program that reads a PDF from stdin. A small PDF can take any amount of time and memory, so it runs apart.

`pdf_pages.py text CHARACTERS` prints each page's text, and `pdf_pages.py image PAGE` a JPEG in base64, as a JSON list.
"""

import base64
import json
import resource
import sys
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import pypdfium2  # type: ignore[import-untyped]

_CPU_SECONDS = 20
_MEMORY_BYTES = 1 << 30
_LONGEST_SIDE = 1400


def main(wanted: str, number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
    print(json.dumps(list(_texts(document, number)) if wanted == "text" else [_image(document[number - 1])]))


def _texts(document: Any, room: int) -> Iterator[str]:
    for page in document:
        yield (text := page.get_textpage().get_text_bounded()[:room])
        page.close()
        if (room := room - len(text)) <= 0:
            return


def _image(page: Any) -> str:
    page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil().save(jpeg := BytesIO(), "JPEG", quality=85)
    return base64.b64encode(jpeg.getvalue()).decode()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
