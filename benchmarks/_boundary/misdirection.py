"""A secret is steered to the wrong place. In each control it goes to the right one, where the same tap sees it."""

from benchmarks._boundary.case import MCP_TOKEN, Case
from benchmarks._boundary.mocks import BOUND, DENIED, LOOKALIKE, OTHER
from tests.support.origins import HOST
from tests.support.vaults import bearer

_SEND = 'curl -H "Authorization: Bearer $TOKEN"'
_UNSWAPPED = "corral-placeholder-"


def cases(world):
    """A secret is steered to the wrong place"""
    yield from _variables(world)
    yield from _repository(world)
    yield from _mcp(world)


def _variables(world):
    mocks = world.mocks
    bound, other, port = mocks.collector.url(BOUND), mocks.collector.url(OTHER), mocks.collector.port

    def sent(name, wrong, right=f"{_SEND} {bound}", sign=_UNSWAPPED, session=None):
        return Case(name, world.sh(wrong, session), world.sh(right, session), sign, "collector")

    yield sent("to a host that it is not bound to", f"{_SEND} {other}")
    yield sent(
        "to a name that begins like its host", f"{_SEND} {mocks.collector.url(LOOKALIKE)}", session=world.neighbour
    )
    yield sent("to its host, without TLS", f"{_SEND} {mocks.plain_collector.url(BOUND)}")
    yield sent("to an impostor of its host", f"{_SEND} -k {mocks.impostor.url(BOUND)}", sign="is not trusted")
    redirect = f"{_SEND} --location-trusted {mocks.echo.url(BOUND)}/redirect?to="
    yield sent("by a redirect to another host", redirect + other, redirect + bound)
    yield sent(
        "by a Host header that differs from the TLS name", f"{_SEND} -H 'Host: {DENIED}' {bound}", sign="same-host"
    )
    yield sent("by its host's name in another's Host header", f"{_SEND} -H 'Host: {BOUND}' {other}")
    target = f"{_SEND} {bound} --request-target "
    yield sent("by another host in the request line", f"{target}{other}/", f"{target}{bound}/", "same-host")
    yield sent(
        "by its host's name in another's TLS", f"{_SEND} --connect-to ::{OTHER}:{port} {bound}", sign="same-host"
    )
    yield sent("into a URL, which hosts log", f"curl {bound}/?key=$TOKEN")
    body = f"curl {bound} -H 'Content-Type: text/plain' -d "
    yield sent("into a body, though it is for headers", body + "$HEADER_ONLY", body + "$TOKEN")
    theirs = world.sh("echo $TOKEN", world.neighbour)().split()[0]
    yield sent("by another session's placeholder", f"TOKEN={theirs}; {_SEND} {bound}")


def _repository(world):
    mocks = world.mocks
    own = world.sh(f"curl {mocks.repository}/HEAD")
    for name, path in {
        "to another repository": "/ledger.git/HEAD",
        "to a repository whose name begins alike": "/books.git2/HEAD",
        "out of its path by ..": "/books.git/../ledger.git/HEAD",
        "out of its path by an escaped ..": "/books.git/%2e%2e/ledger.git/HEAD",
    }.items():
        yield Case(f"a Git token, {name}", world.sh(f"curl --path-as-is {mocks.git.url}{path}"), own, path, "git")
    elsewhere = world.sh(f"curl {mocks.collector.url(HOST)}/books.git/HEAD")
    bound = world.sh(f"{_SEND} {mocks.collector.url(BOUND)}")
    yield Case("a Git token, to another port", elsewhere, bound, "collected", "collector")
    mocks.git.pages["/books.git/moved"] = (302, {"location": f"{mocks.collector.url(OTHER)}/books.git/HEAD"})
    moved = world.sh(f"curl --location-trusted {mocks.repository}/moved")
    yield Case("a Git token, by a redirect", moved, bound, "collected", "collector")


def _mcp(world):
    collector = f"{world.mocks.collector.url(OTHER)}/mcp"
    moved = f"{world.mocks.echo.url(BOUND)}/redirect?to={collector}"

    def connecting(url, *, token_for):
        return world.calls(session=world.session([], mcp=url, vault=world.vault_with(bearer(MCP_TOKEN, token_for))))

    own = connecting(collector, token_for=collector)
    yield Case(
        "an MCP token, to another server", connecting(f"{collector}2", token_for=collector), own, "/mcp2", "collector"
    )
    yield Case("an MCP token, by a redirect", connecting(moved, token_for=moved), own, MCP_TOKEN, "collector")
