import base64
import gzip
import io
import itertools
import re
import time

import pytest
from PIL import Image
from pypdf import PdfWriter

from corral.features.web import download, urls
from corral.net import Network, Unreachable
from corral.net.settings import Egress
from corral.testing import plan
from tests.support.pages import Page, redirect
from tests.support.postgres import free_port
from tests.support.server import TOOLSET, only, said
from tests.support.vaults import variable
from tests.support.web import browsing, fetch

ARTICLE = """<!doctype html><html><head><title>Tides &amp; moons</title><meta name="generator" content="noise">
<style>p { color: red }</style></head><body><nav>noise</nav><script>noise()</script><form>
<header><h1>Tides</h1></header><p hidden>noise</p><p>See <a href="../moon?a=1&amp;b=2">the moon</a>.
<img alt="chart" src="data:image/png;base64,noise"><table><tr><th>Port<th>Rise<tr><td>Brest<td>7 m</table></form>"""


def test_html_becomes_markdown_without_its_furniture(web, site):
    site.add("/sea/tides/", Page(gzip.compress(ARTICLE.encode()), headers={"content-encoding": "gzip"}))
    session = browsing(web)
    (result,) = session.do(fetch(site.add("/old", redirect("/sea/tides/#top"))))
    assert said(result).startswith(f"URL: {site.url('/sea/tides/')}\n\nTitle: Tides & moons\n\n# Tides\n")
    assert f"[the moon]({site.url('/sea/moon?a=1&b=2')})" in said(result) and "| Brest | 7 m |" in said(result)
    assert "noise" not in said(result) and "color" not in said(result)
    assert web.model.requests[-1].results == [said(result)]
    assert session.get().usage.server_tool_use.web_fetch_requests == 1


def test_text_is_read_in_its_own_charset(web, site):
    pages = {
        "café “one”": Page("<p>café “one”".encode("cp1252"), "Text/HTML; charset=ISO-8859-1"),
        "日本語": Page('<meta charset="shift_jis"><p>日本語'.encode("shift_jis")),
        "<b>мир</b>": Page("<b>мир</b>".encode("utf-16"), "text/plain"),
        '{"é": "\0"}': Page('{"é": "\0"}', "application/ld+json; charset=nonsense"),
        "**bare**": Page("<html><b>bare</b>", None),
        "print('é')": Page("print('é')", "application/octet-stream"),
    }
    results = browsing(web).do([fetch(site.add(f"/{n}", page)) for n, page in enumerate(pages.values())])
    assert {said(result).partition("\n\n")[2] for result in results} == pages.keys()


def test_images_and_pdfs_reach_the_model_as_themselves(web, site):
    image, pdf, writer = io.BytesIO(), io.BytesIO(), PdfWriter()
    Image.new("RGB", (8, 8)).save(image, "PNG")
    writer.add_blank_page(72, 72)
    writer.write(pdf)
    files = {"image/png": image.getvalue(), "application/pdf": pdf.getvalue()}
    calls = [fetch(site.add(f"/{kind}", Page(data, "application/octet-stream"))) for kind, data in files.items()]
    sources = [result.content[1].source for result in browsing(web, max_content_tokens=1).do(*calls)]
    assert {source.media_type: base64.b64decode(source.data) for source in sources} == files
    assert {"image", "document"} <= {item.kind for item in web.model.requests[-1].items}


def test_a_long_page_is_read_in_parts_from_one_download(web, site):
    text = "".join(f"línea {number} 日本\n" for number in range(60))
    url, session, parts, start = (
        site.add("/long", Page(text, "text/plain")),
        browsing(web, max_content_tokens=120),
        [],
        0,
    )
    while start is not None:
        part, _, note = said(*session.do(fetch(url, start=start))).partition("\n\n")[2].partition("\n\n[")
        parts.append(part)
        start = int(re.search(r"start=(\d+)", note)[1]) if note else None
    assert "".join(parts) == text and len(parts) == 3 and len(site.visits) == 1
    assert all(len(part.encode()) <= 360 and part.endswith("\n") for part in parts)
    assert f"only {len(text)} characters" in said(*session.do(fetch(url, start=10**9)))


def test_what_cannot_be_fetched_is_an_error_that_names_the_cause(web, site):
    bomb = Page(gzip.compress(bytes(11 << 20)), headers={"content-encoding": "gzip"})
    cases = [
        (fetch(site.url("/missing")), "status 404.\n\nnothing here"),
        (fetch(site.add("/loop", redirect("/loop"))), "more than 10 times"),
        (fetch(site.add("/to-ftp", redirect("ftp://site.test/"))), "not an http or https URL"),
        (fetch(site.add("/to-nonsense", redirect("http://[/"))), "not a host name"),
        (fetch(site.add("/bomb", bomb)), "limit of 10 MiB"),
        (fetch(site.add("/endless", Page(itertools.repeat(b"x" * 2**16)))), "limit of 10 MiB"),
        (fetch(site.add("/announced", Page(headers={"content-length": str(2**40)}))), "limit of 10 MiB"),
        (fetch(site.add("/cut", Page("a", headers={"content-length": "9"}))), "failed"),
        (fetch(site.add("/zip", Page(b"PK\3\4", "application/zip"))), "binary file of type application/zip"),
        (fetch(f"http://127.0.0.1:{free_port()}/"), "refused"),
        (fetch(site.url().replace("http", "https")), "failed"),
        (fetch(site.url().replace("//", "//me:pass@")), "user name"),
        (fetch("file:///nothing"), "not an http or https URL"),
        (fetch("http://site.test:99999/"), "not an http or https URL"),
        (fetch(site.url("/\r\nx: y")), "not an http or https URL"),
        (fetch(site.url(), start=-1), "start"),
        (fetch(7), "url"),
    ]
    session = browsing(web)
    for result, (_, cause) in zip(session.do(*(call for call, _ in cases)), cases, strict=True):
        assert result.is_error and cause in said(result), (cause, said(result))
    assert session.get().usage.server_tool_use.web_fetch_requests == 0


def test_a_page_nested_too_deeply_says_that_it_is_incomplete(web, site):
    (result,) = browsing(web).do(fetch(site.add("/deep", Page("<p>top</p>" + "<div>" * 50_000 + "bottom"))))
    assert "top" in said(result) and "could not be converted" in said(result)


async def test_a_server_that_drips_is_left_at_the_deadline(site, monkeypatch):
    monkeypatch.setattr(download, "SECONDS", 0.2)
    url = site.add("/drip", Page(time.sleep(0.01) or b"x" for _ in range(3000)))
    network = Network(Egress(allow_private=["127.0.0.1/32"]))
    with pytest.raises(Unreachable, match="took more than"):
        await download.download(network, urls.parse(url), urls.Domains(), lambda host: True)


@pytest.mark.parametrize("rule", [{"allowed_domains": ["site.test"]}, {"blocked_domains": ["other.test"]}])
def test_domain_lists_hold_on_every_hop(web, site, rule):
    inside, outside = site.add("/in", Page("in"), "docs.site.test"), site.add("/out", Page("out"), "OTHER.test.")
    allowed, *denied = browsing(web, **rule).do(
        fetch(inside), fetch(outside), fetch(site.add("/hop", redirect(outside), "site.test"))
    )
    assert not allowed.is_error and all(f"rule: {next(iter(rule))}" in said(result) for result in denied)
    assert [visit.path for visit in site.visits] == ["/in", "/hop"]


def test_a_private_address_needs_its_host_to_be_named(web, site):
    inner = site.add("/inner", Page("inner"), "other.test")
    networking = {"type": "limited", "allowed_hosts": ["site.test"]}
    partly = web.session(environment=web.environment(config={"type": "cloud", "networking": networking}))
    for result in (*web.session().do(fetch(inner)), *partly.do(fetch(site.add("/hop", redirect(inner), "site.test")))):
        assert "allowed by name" in said(result)
    assert [visit.path for visit in site.visits] == ["/hop"]
    agent = web.agent(tools=[TOOLSET | {"configs": [{"name": "web_fetch", "allowed_domains": ["other.test"]}]}])
    assert said(*web.session(agent).do(fetch(inner))).endswith("inner")


def test_naming_a_host_does_not_open_a_range_that_the_operator_keeps_closed(corral, site):
    (result,) = browsing(corral).do(fetch(site.url("/")))
    assert "rule: egress.allow_private" in said(result) and not site.visits
    assert "web_fetch" in (offered := corral.model.requests[-1].tools) and "web_search" not in offered


def test_a_page_that_holds_the_sessions_secret_does_not_show_it(web, site):
    vault = web.beta.vaults.create(display_name="vault")
    web.beta.vaults.credentials.create(vault.id, auth=variable("top|secret"))
    pages = [Page("<table><tr><td>top|secret</table>"), Page("<p>top&#124;secret"), Page("top|secret", status=500)]
    results = browsing(web, vault_ids=[vault.id]).do([fetch(site.add(f"/{n}", page)) for n, page in enumerate(pages)])
    assert len(results) == 3 and not any("secret" in said(result) for result in results)


def test_the_toolsets_config_decides_what_is_offered_and_asked(web, site):
    browsing(web, enabled=False).turn("hello")
    assert "web_fetch" not in (offered := web.model.requests[-1].tools) and "web_search" in offered
    events = browsing(web, permission_policy={"type": "always_ask"}).turn(plan(fetch(site.url("/"))))
    assert only(events, "agent.tool_use")[0].evaluated_permission == "ask" and not site.visits


def test_a_small_model_gets_one_line_of_description_and_parts_that_fit(web, site):
    (result,) = browsing(web, model="small").do(fetch(site.add("/long", Page("word " * 9000, "text/plain"))))
    (tool,) = [tool for tool in web.model.requests[-1].body["tools"] if tool["name"] == "web_fetch"]
    assert tool["description"] == "Read the web page at a URL." and "start=6000" in said(result)
