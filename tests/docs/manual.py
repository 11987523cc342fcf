"""The project's Markdown pages, parsed."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Block:
    page: str
    section: str
    language: str
    text: str

    def __str__(self):
        return f"{self.page}#{self.section}"


@dataclass
class Page:
    name: str
    """Its path from the top of the repository."""
    anchors: list = field(default_factory=list)
    blocks: list = field(default_factory=list)
    links: list = field(default_factory=list)
    spans: list = field(default_factory=list)
    """What it has between backticks."""


def _parse(path):
    page = Page(str(path.relative_to(ROOT)))
    tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text())
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence":
            page.blocks.append(Block(page.name, page.anchors[-1], token.info or "text", token.content))
        elif token.type == "inline":
            if before.type == "heading_open":
                page.anchors.append(_anchor("".join(part.content for part in token.children)))
            page.links += [target for part in token.children if (target := part.attrGet("href") or part.attrGet("src"))]
            page.spans += [part.content for part in token.children if part.type == "code_inline"]
    return page


def _anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


_PATHS = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "deploy/README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {page.name: page for page in map(_parse, _PATHS)}


def blocks(*languages):
    return [block for page in PAGES.values() for block in page.blocks if block.language in languages]


def commands(block):
    """The commands of a shell block, each with the output that is shown for it.

    Output that opens a block has the command None, and belongs to the last command before the block.
    """
    found = []
    for line in re.split(r"(?<![|\\])\n", block.text.strip("\n")):
        if block.language == "sh":
            found.append((line, []))
        elif line.startswith("$ "):
            found.append((line[2:], []))
        elif found:
            found[-1][1].append(line)
        else:
            found.append((None, [line]))
    return found
