"""The short texts that clients, people and models write. Each has one kind of error."""

import base64
from contextlib import suppress

from corral.cli.failure import Usage
from corral.cli.moments import moment
from corral.domain import json, patterns
from corral.domain.cron import Cron
from corral.domain.errors import Invalid
from corral.features.web import urls
from corral.net import Denied, addresses
from corral.search.query import Query
from corral.store.paging import Listing
from tests.fuzz.damage import fuzzed, text_of

NOW = 1_900_000_000 * 10**6


@fuzzed('{"a": [1, 2.5, "b\\u00e9", null], "c": {"d": true}}')
def test_json_that_is_taken_can_be_stored_and_comes_back_the_same(data):
    with suppress(Invalid):
        value = json.parse(data)
        assert json.loads(json.dumps(value)) == value


@fuzzed('{"order": "desc", "at": 17, "id": "sesn_1", "backward": true}')
def test_a_cursor_is_refused_or_can_be_written_again(data):
    for page in (base64.urlsafe_b64encode(data).decode(), text_of(data)):
        with suppress(Invalid):
            if cursor := Listing(10, page).cursor():
                assert Listing(10, str(cursor)).cursor() == cursor


@fuzzed("*/15 9-17 1,15 jan-jun mon-fri", "30 2 29 2 *", words=["*/0", "5-1", "7", "31", "60", "sun", "xyz", "/99"])
def test_a_cron_expression_is_refused_or_fires(data):
    with suppress(Invalid):
        assert Cron.parse(text_of(data), "Europe/Paris", after=NOW).next_after(NOW) > NOW


@fuzzed(
    "Example.test.", "0x7f.1", "[::ffff:7f00:1]", "[64:ff9b::1]", "bücher.test", words=["xn--", "\u3002", "::", "0x"]
)
def test_a_host_has_one_spelling_on_which_the_rules_can_be_checked(data):
    try:
        host = addresses.canonical(text_of(data))
    except Denied:
        return
    assert addresses.canonical(host) == host and host.isascii()


@fuzzed("https://example.test:8443/a/../b?c=d#e", "bücher.test/a", "http://[::1]/", words=["xn--", "@", "://", "%2e"])
def test_a_url_is_refused_or_can_be_held_against_the_lists(data):
    with suppress(Invalid, Denied):
        url = urls.parse(text_of(data))
        allowed = not urls.Domains(allowed=["example.test"]).refusal(url)
        assert not allowed or f".{urls.host_of(url)}".endswith(".example.test")


@fuzzed("src/**/*.py", "!./tests/[a-c]?.txt", "/workspace/docs/", words=["**", "[!", "[z-a]", "\\*", "!"])
def test_a_path_pattern_is_refused_or_can_be_matched(data):
    try:
        pattern = patterns.checked(text_of(data))
    except ValueError:
        return
    assert patterns.compiled([pattern]).match_file("src/a.py") in (True, False)


@fuzzed('why did "test_tax" fail in `src/a.py`?', "发票 don't")
def test_any_text_is_a_query(data):
    query = Query.of(text_of(data))
    assert all(query.phrases) and (not query.literal or query.literal.search(query.text))


@fuzzed("30d", "2030-01-31T12:00:00+02:00", words=["w", "0001", "9999", "Z"])
def test_a_moment_is_refused_or_has_a_zone(data):
    with suppress(Usage):
        assert moment("--since", text_of(data), ahead=False).tzinfo
