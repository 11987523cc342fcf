"""A program that turns a page on stdin into text. Anyone can write a page that is costly to parse, so it runs apart.

Usage: page_reader.py. The input is a line of JSON with `url`, `content_type` and `html`, and then the page's bytes.
"""

import json
import resource
import sys

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from w3lib.encoding import html_to_unicode

_CPU_SECONDS = 20
_MEMORY_BYTES = 1 << 30
_MOST_CHARACTERS = 10 << 20


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    page = json.loads(sys.stdin.buffer.readline())
    _, text = html_to_unicode(page["content_type"], sys.stdin.buffer.read())
    if page["html"]:
        text = _markdown(text, page["url"])
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "\n[The rest was cut off.]"
    sys.stdout.buffer.write(text.encode(errors="replace"))


def _markdown(html: str, url: str) -> str:
    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        inline_data_media="alt_text_only",
        exclude_selectors=["nav"],
        # These would drop a heading in a <header>, and the pages that are one large <form>.
        preprocessing=PreprocessingOptions(remove_navigation=False, remove_forms=False),
    )
    result = convert(html, options)
    text = result.content or ""
    if title := result.metadata and result.metadata.document.title:  # Of the front matter, only this is worth tokens.
        text = f"Title: {title}\n" + text.partition("\n---\n")[2]
    return text.strip() + ("\n\n[Parts of this page could not be converted.]" if result.warnings else "")


if __name__ == "__main__":
    main()
