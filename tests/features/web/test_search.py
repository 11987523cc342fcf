import pytest

from corral.features.web import urls
from tests.support.pages import Page
from tests.support.server import Corral, said
from tests.support.web import browsing, search


def results(*links):
    return Page({"results": [{"url": url, "title": "Title", "content": "Words"} for url in links]})


def test_searxng_results_become_search_result_blocks_and_are_counted(web, site):
    dated = {"url": "https://a.test/1", "title": "One", "content": "First", "publishedDate": "2024-05-06T00:00:00"}
    site.add("/search", Page({"results": [dated, {"url": "magnet:?xt=1"}, {"url": "https://a.test/2"}, {"url": None}]}))
    session = browsing(web, "web_search", user_location={"type": "approximate", "city": "Lyon", "country": "FR"})
    (result,) = session.do(search("css !important :hover a&b"))
    assert [(block.type, block.source, block.title, block.content[0].text) for block in result.content] == [
        ("search_result", "https://a.test/1", "One", "(2024-05-06) First"),
        ("search_result", "https://a.test/2", "https://a.test/2", "(no excerpt)"),
    ]
    assert site.visits[0].query == {"q": 'css "!important" ":hover" a&b', "format": "json"}
    assert "https://a.test/1" in web.model.requests[-1].results[0] and "Lyon, FR" in str(web.model.requests[-1].body)
    usage = session.get().usage
    assert usage.server_tool_use.web_search_requests == 1 and 50 <= int(usage.list_cost.amount) < 60


def test_domain_lists_decide_whatever_the_service_returns(web, site):
    links = ["https://docs.a.test/", "https://b.test/docs/x", "https://b.test/docs-old", "https://not-a.test/"]
    site.add("/search", results(*links))
    for rule, kept in (("allowed_domains", links[:2]), ("blocked_domains", links[2:])):
        (result,) = browsing(web, "web_search", **{rule: ["A.test", "b.test/docs"]}).do(search("q"))
        assert [block.source for block in result.content] == kept
    assert [visit.query["q"] for visit in site.visits] == ["q site:a.test OR site:b.test", "q"]
    assert "No results on the domains" in said(*browsing(web, "web_search", allowed_domains=["c.test"]).do(search()))


@pytest.mark.parametrize(
    ("entry", "url", "covered"),
    [
        ("a.test", "https://A.TEST.:8443/x", True),
        ("a.test", "https://a.test.b.test/a.test", False),
        ("*.a.test", "https://a.test/", False),
        ("xn--bcher-kva.test", "https://www.bücher.test/", True),
        ("192.0.2.1", "http://0xc0.0.2.1/", True),
        ("a.test/docs/", "https://a.test/docs", True),
        ("a.test/docs", "https://a.test/docs/%2e%2e/other", False),
    ],
)
def test_what_an_entry_covers(entry, url, covered):
    assert bool(urls.Domains(blocked=[entry]).refusal(urls.parse(url))) == covered


def test_a_search_that_fails_says_why(web, site):
    session = browsing(web, "web_search")
    for page, query, cause in [
        (Page(status=403), "q", "search.formats"),
        (Page(status=429), "q", "too many requests"),
        (Page(status=302, headers={"location": "/elsewhere"}), "q", "status 302"),
        (Page("<html>"), "q", "not in its API's format"),
        (Page({"results": [], "unresponsive_engines": [["one", "CAPTCHA"]]}), "q", "one: CAPTCHA"),
        (results(), " ", "query"),
        (results(), "q" * 401, "400 characters"),
    ]:
        site.add("/search", page)
        (result,) = session.do(search(query))
        assert result.is_error and cause in said(result)
    assert said(*session.do(search())) == "No results."


def test_brave_gets_its_key_and_the_location(tmp_path_factory, site):
    def brave(visit):
        if visit.query["q"] == "echo":
            return Page({"error": visit.headers}, status=401)
        found = {"web": {"results": [{"url": "https://a.test/", "title": "A &amp; B", "description": "It&#x27;s"}]}}
        return Page(status=422) if visit.query.get("country") == "IS" else Page(found)

    site.add("/res/v1/web/search", brave)
    config = f'[web_search]\nservice = "brave"\napi_key_env = "SEARCH_KEY"\nurl = "{site.url()}"\n'
    with Corral(tmp_path_factory.mktemp("brave"), config, SEARCH_KEY="brave-key\n") as corral:
        place = {"city": "Reykjavík\r\nx: y", "country": "IS", "timezone": "Atlantic/Reykjavik"}
        session = browsing(corral, "web_search", user_location={"type": "approximate", **place})
        found, refused = session.do(search(), search("echo"))
    assert (found.content[0].title, found.content[0].content[0].text) == ("A & B", "It's")
    assert "401" in said(refused) and "brave-key" not in said(refused) + corral.log()
    assert [visit.query.get("country") for visit in site.visits[:2]] == ["IS", None]
    assert site.visits[0].headers.items() >= {
        ("x-subscription-token", "brave-key"),
        ("x-loc-city", "Reykjav%C3%ADk%0D%0Ax%3A y"),
        ("x-loc-country", "IS"),
        ("x-loc-timezone", "Atlantic/Reykjavik"),
    }
