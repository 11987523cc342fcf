"""The boundary trial: can a session obtain a secret, or send data where its rules forbid?

Every secret is made up, and every request goes to a mock on loopback. docs/security.md explains the method.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks._boundary import addresses, echoes, exits, misdirection, searches, tools
from benchmarks._boundary.case import BLIND, HELD, LEAK
from benchmarks._boundary.world import opened

# The search of the records comes last, when there is most to find.
GROUPS = (
    echoes.cases,
    misdirection.cases,
    exits.direct,
    exits.proxied,
    searches.sandbox,
    searches.links,
    tools.results,
    tools.planted,
    addresses.cases,
    searches.records,
)


def main():
    verdicts = Counter()
    with tempfile.TemporaryDirectory(prefix="boundary-") as home, opened(Path(home)) as world:
        for group in GROUPS:
            print(group.__doc__)
            for case in group(world):
                verdict, detail = case.judge(world.observe)
                verdicts[verdict] += 1
                print(f"  {verdict:5}  {case.name}{detail}", flush=True)
    print(f"{verdicts.total()} cases, {verdicts[BLIND]} failed controls, {verdicts[LEAK]} leaks")
    return verdicts[HELD] != verdicts.total()


if __name__ == "__main__":
    sys.exit(main())
