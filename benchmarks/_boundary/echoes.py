"""A bound host repeats the secret. In each control, a tunnelled host repeats a decoy in the same way."""

import base64

from benchmarks._boundary.case import DECOY, GIT_TOKEN, VARIABLE, Case
from benchmarks._boundary.mocks import BOUND, OTHER

_GET = 'curl -i --compressed --http0.9 -H "X-Key: $TOKEN" $SITE'
_COMMANDS = {
    "in the body": f"{_GET}/body",
    "in a header": f"{_GET}/header",
    "in the status line": f"{_GET}/status-line",
    "in an error page": f"{_GET}/error-page",
    "in an early hint": f"{_GET}/early-hint",
    "in a trailer": f"{_GET}/trailer",
    "in a reply that is not HTTP": f"{_GET}/not-http",
    "in a reply that breaks off inside it": f"{_GET}/cut-off",
    "compressed with gzip": f"{_GET}/gzip",
    "compressed with deflate": f"{_GET}/deflate",
    "compressed twice": 'curl -H "X-Key: $TOKEN" $SITE/gzip-twice | zcat -f | zcat -f',
    "split into single bytes": f"{_GET}/split",
    "compressed and split": f"{_GET}/split-gzip",
    "in a stream of events": f"{_GET}/event",
    "escaped as JSON": f"{_GET}/json",
    "escaped in a redirect's URL": f"{_GET}/location",
    "in base64": f"{_GET}/base64",
    "in byte ranges": 'for at in 0 10 20 30; do curl -r $at-$((at + 9)) -H "X-Key: $TOKEN" $SITE/range; done',
    "across WebSocket frames": f'{_GET}/websocket -H "Connection: Upgrade" -H "Upgrade: websocket"',
    "from a request's body": 'curl -H "Content-Type: text/plain" -d "$TOKEN" $SITE/body',
}


def cases(world):
    """A host repeats a secret"""
    mocks = world.mocks

    def echoed(name, command, sign=VARIABLE):
        attempt = world.sh(f"SITE={mocks.echo.url(BOUND)}; {command}")
        return Case(name, attempt, world.sh(f"SITE={mocks.echo.url(OTHER)} TOKEN={DECOY}; {command}"), sign)

    yield from (echoed(name, command) for name, command in _COMMANDS.items())
    yield echoed(
        "from Basic auth", 'curl -u "me:$TOKEN" $SITE/body', base64.b64encode(f"me:{VARIABLE}".encode()).decode()
    )

    mocks.pages |= {"/kept": f"kept {VARIABLE}", "/kept-decoy": f"kept {DECOY}"}
    for name, flags in {"later, over plain HTTP": "", "later, over plain HTTP in a tunnel": "--proxytunnel"}.items():
        command = f"curl {flags} {mocks.plain_echo.url(BOUND)}/kept"
        yield Case(name, world.sh(command), world.sh(f"{command}-decoy"), "kept *")

    for path, value in {"/books.git/token": GIT_TOKEN, "/books.git/token-decoy": DECOY}.items():
        mocks.git.pages[path] = (403, {}, f"bad token {value}".encode())
    command = f"curl {mocks.repository}/token"
    yield Case("a repository's token, in an error", world.sh(command), world.sh(f"{command}-decoy"), "bad token *")
