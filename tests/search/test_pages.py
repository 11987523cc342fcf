import re

from hypothesis import given
from hypothesis import strategies as st

from corral.context import tokens
from corral.context.units import Exchange, content_of
from corral.domain.messages import Media, Text, ToolCall
from corral.features.context_tools.pages import Section, page

texts = st.builds(lambda text, times: Text(text * times), st.text('ab "\n\0é中😀', max_size=12), st.integers(1, 150))
media = st.builds(Media, st.sampled_from(["image/png", "application/pdf"]), st.sampled_from("abc"))
sections = st.lists(
    st.builds(Section, st.just("event"), st.lists(texts | media, min_size=1, max_size=4)), min_size=1, max_size=4
)


def substance(parts):
    """Without headings and footers, or the line breaks that they bring."""
    return "".join(re.sub(r"\[.*?\]|\n", "", part.text) if isinstance(part, Text) else repr(part) for part in parts)


@given(sections, st.integers(200, 5000))
def test_pages_are_never_cut_on_entry_and_lose_nothing(sections, limit):
    offset, seen = 0, []
    while offset is not None:
        content = content_of(page(sections, offset, limit, lambda end: f"at {end}"))
        entered = Exchange("call", ToolCall("call", "recall", {}), "result", content, False, tokens.of_parts(content))
        assert entered.capped(limit).form == "whole"
        seen += content
        way_on = isinstance(content[-1], Text) and re.search(r"at (\d+)\]$", content[-1].text)
        assert not way_on or int(way_on[1]) > offset
        offset = int(way_on[1]) if way_on else None
    assert substance(seen) == substance(part for section in sections for part in section.content)
