"""The templates, and what they may call."""

from pathlib import Path

from jinja2 import ChainableUndefined, Environment, FileSystemLoader

from corral import __version__
from corral.console import ROOT, assets, diffs, filters, prose
from corral.domain import amounts, invisible

templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=ChainableUndefined,
    finalize=lambda value: "" if value is None else value,
)
templates.globals |= {
    "root": ROOT,
    "assets": assets.FOLDER,
    "version": __version__,
    "diff_between": diffs.between,
    "diff_of": diffs.of_patch,
}
_FILTERS = (
    *(filters.duration, filters.cents, filters.brief, filters.age, filters.moment, filters.until),
    *(filters.pretty, filters.words, filters.ticked, prose.markdown, prose.printed, prose.excerpt),
    *(amounts.dollars, invisible.revealed),
)
templates.filters |= {each.__name__: each for each in _FILTERS}
templates.filters |= {"counted": amounts.count, "commas": "{:,}".format}  # Jinja has a `count` of its own.


def compile_the_timeline() -> None:
    """It takes a quarter of a second, and the first visitor is most likely on the way there."""
    for name in ("timeline", "frame", "finder", "dialogs", "steps", "content", "happenings"):
        templates.get_template(f"sessions/{name}.html")
