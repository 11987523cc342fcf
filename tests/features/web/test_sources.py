import anthropic
import pytest

from corral.features.web import sources, urls
from corral.testing import Call, plan
from tests.support.pages import Page
from tests.support.server import Corral, bash, custom_tool, only, said
from tests.support.web import CONFIG, browsing, fetch, search


def unspoken(*replies):
    """A plan is a user message, so the URLs in it would count as the user's."""
    return plan(*replies).replace("site.test", "site\\u002etest").replace("http", "\\u0068ttp")


def refusals(session, *replies):
    results = only(session.turn(unspoken(*replies)), "agent.tool_result")
    return ["rule: url_sources" in said(result) for result in results]


def tools(kind, name):
    return {"type": kind, "tools": [{"type": "tool_reference", "name": name}]}


@pytest.mark.parametrize(
    ("text", "url", "shown"),
    [
        ("Read https://a.test/x.", "https://a.test/x", True),
        ("(see [it](https://a.test/x_(y)), then", "https://a.test/x_(y)", True),
        ("[a](https://a.test/1),[b](https://a.test/2)", "https://a.test/1", True),
        ("[https://a.test/1](https://a.test/2)", "https://a.test/2", True),
        ('{"link": "HTTP://A.test:80/é?q=1"}', "https://a.test/%C3%A9?q=1#part", True),
        ("<https://bücher.test>", "https://xn--bcher-kva.test/", True),
        ("What is on a.test/x?", "https://a.test/x", True),
        ("https://a.test/x", "https://a.test/x?data=1", False),
        ("https://a.test/xy", "https://a.test/x", False),
        ("https://a.test/x", "https://data.a.test/x", False),
        ("https://a.test/x", "https://a.test:444/x", False),
        ("me@a.test", "https://a.test/", False),
    ],
)
def test_a_url_counts_as_shown_only_whole(text, url, shown):
    assert sources.mentions(text, urls.parse(url), bare=True) == shown


def test_the_users_urls_and_their_pages_links_can_be_fetched(tmp_path_factory, database_url, site):
    start = site.add("/start", Page('<a href="/next">next</a> <a href="">self</a>'), "site.test")
    following, composed = site.add("/next", Page("end"), "site.test"), site.url("/next?data=1", "site.test")
    with Corral(tmp_path_factory.mktemp("web"), CONFIG, database_url) as corral:
        session = browsing(corral, url_sources={"user_input": "all"})
        session.turn(f"Have a look at {start.replace('site', 'SITE')}.")
        assert refusals(session, fetch(following), fetch(start), fetch(following)) == [True, False, False]
        # Neither a refusal, nor a fragment, nor the sandbox's output, nor the model's own words make it a seen URL.
        laundering = [fetch(composed), fetch(f"{start}#{composed}"), [composed, bash(f"echo {composed}")]]
        assert refusals(session, *laundering, fetch(composed)) == [True, False, False, True]
        assert refusals(browsing(corral, url_sources={}), fetch(start)) == [True]
    assert not any(visit.query for visit in site.visits)


def test_a_source_can_be_switched_off_or_narrowed_to_some_tools(web, site):
    linked = site.add("/linked", Page("end"), "site.test")
    found = site.add("/found", Page(f'<a href="{linked}">on</a>'), "site.test")
    site.add("/search", Page({"results": [{"url": found, "title": "found"}]}))
    session = browsing(web, url_sources={"user_input": "none", "server_tool_results": tools("only", "web_search")})
    session.turn(f"Fetch {found}")
    assert refusals(session, fetch(found), search(), fetch(found), fetch(linked)) == [True, False, False, True]


def test_custom_tools_contribute_by_name(web, site):
    names = ["trusted", "untrusted"]
    links = [site.add(f"/{name}", Page(name), "site.test") for name in names]
    config = {"client_tool_results": tools("except", "untrusted")}
    session = browsing(web, url_sources=config, tools=map(custom_tool, names))
    calls = only(session.turn(plan([Call(name) for name in names])), "agent.custom_tool_use")
    session.turn(
        *(
            {
                "type": "user.custom_tool_result",
                "custom_tool_use_id": call.id,
                "content": [{"type": "text", "text": url}],
            }
            for call, url in zip(calls, links, strict=True)
        )
    )
    assert refusals(session, *map(fetch, links)) == [False, True]


@pytest.mark.parametrize("source", ["client_tool_results", "server_tool_results"])
def test_a_name_that_is_no_such_tool_is_refused(web, source):
    with pytest.raises(anthropic.BadRequestError, match="url_sources names 'bash'"):
        browsing(web, url_sources={source: tools("except", "bash")})
