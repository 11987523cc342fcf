"""`corral`, with a stopwatch on each part of a session's start: python -m THIS SPANS_FILE ARM serve ...

Both arms run it. The coupled one differs in one way: no model request goes out before the sandbox is up.
"""

import functools
import json
import sys
import time
from pathlib import Path

from corral import cli
from corral.brain.journal import Journal
from corral.hands import Hands, mounting
from corral.hands.access import SessionAccess
from corral.hands.checkpoints import Keeper
from corral.hands.hand import Hand

SPLIT, COUPLED = "split", "coupled"


def install(spans_file, arm):
    spans = Path(spans_file).open("a", buffering=1)  # noqa: SIM115

    def time_as(part, owner, name, session_of):
        original = getattr(owner, name)

        @functools.wraps(original)
        async def timed(*arguments, **options):
            start = time.time()
            try:
                return await original(*arguments, **options)
            finally:
                print(json.dumps([session_of(*arguments), part, start, time.time()]), file=spans)

        setattr(owner, name, timed)

    time_as("log", Journal, "commit", lambda journal, *_: journal._scope.session_id)
    time_as("mounts", mounting, "prepare", lambda node, mounts, scope, folder: scope.session_id)
    time_as("checkpoint", Keeper, "mounted", lambda keeper, *_: keeper._session_id)
    time_as("proxy", SessionAccess, "equip", lambda access, *_: access._session_id)
    time_as("boot", Hand, "_start", lambda hand, scope, *_: scope.session_id)
    if arm == COUPLED:
        _couple()


def _couple():
    offer = Hands.offer

    async def offer_once_ready(hands, scope, profile):
        await hands.prepare(scope)
        return await offer(hands, scope, profile)

    Hands.offer = offer_once_ready


if __name__ == "__main__":
    install(sys.argv.pop(1), sys.argv.pop(1))
    cli.main()
