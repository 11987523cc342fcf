"""Search in a long session: building its index, and then queries. `bin/bench search [STEPS]`"""

import asyncio
import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from corral.models import Models, ModelSettings
from corral.search import LogSearch
from corral.store import open_store, sessions
from tests.search.support import Log, exchange
from tests.support.postgres import Postgres

WORDS = [f"w{number}" for number in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
SLOWEST_QUERY = 1.0


def prose(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=words))


async def timed(work) -> float:
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


async def measure(name: str, database_url: str | None, steps: int) -> float:
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as data:
        store = await open_store(Path(data), database_url)
        log = await Log.open(store, LogSearch(store, Models(ModelSettings(), {})))
        for step in range(steps):
            await log.add(*exchange(f"{prose(chance, 400)} fact-{step}001 {prose(chance, 400)}", command="make"))
        first, waits = asyncio.create_task(timed(log.find("fact"))), []
        while not first.done():
            waits.append(await timed(store.write(log.workspace_id, lambda tx: sessions.lock(tx, log.id))))
            await asyncio.sleep(0.02)
        exact = statistics.median([await timed(log.find(f"fact-{step}001")) for step in range(9)])
        long = statistics.median([await timed(log.find(prose(chance, 200))) for _ in range(5)])
        assert "fact-1001" in (await log.find("fact-1001"))[0].passage
        removal = await timed(store.write(log.workspace_id, lambda tx: sessions.remove(tx, log.id)))
        await store.close()
    print(
        f"{name}: first search {first.result():.1f} s (other writes took {statistics.median(waits) * 1000:.0f} ms, "
        f"at worst {max(waits) * 1000:.0f}), identifier {exact * 1000:.0f} ms, 200 words {long * 1000:.0f} ms, "
        f"deleting the session {removal:.2f} s"
    )
    return max(exact, long)


def main() -> None:
    steps, postgres = int(sys.argv[1]) if sys.argv[1:] else 1000, Postgres()
    try:
        databases = {"SQLite": None, "PostgreSQL": postgres.new_database()}
        slowest = max(asyncio.run(measure(name, url, steps)) for name, url in databases.items())
    finally:
        postgres.close()
    print(f"slowest query over {steps:,} results of 800 words: {slowest * 1000:.0f} ms")
    sys.exit(slowest > SLOWEST_QUERY)


if __name__ == "__main__":
    main()
