"""What a step and a turn cost a cluster, in database work and in each part's CPU time. The model is scripted."""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import asyncpg

from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.server import bash
from tests.support.temporal import Temporal

STEPS, TURNS = 200, 50
COUNTERS = """
    SELECT txid_snapshot_xmax(txid_current_snapshot()) AS "commits that write",
           xact_commit + xact_rollback AS "transactions",
           tup_inserted + tup_updated + tup_deleted AS "rows written",
           pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0') / 1024 AS "KiB of WAL",
           pg_total_relation_size('events') / 1024.0 AS "KiB of events"
    FROM pg_stat_database WHERE datname = current_database()
"""


def cpu_ms(pid, *, children=False):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = sum(map(int, fields[11 : 15 if children else 13])) * 1000 / os.sysconf("SC_CLK_TCK")
    living = Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if children else ()
    return own + sum(cpu_ms(child, children=True) for child in living)


def reading(cluster, postgres, temporal):
    async def counters():
        connection = await asyncpg.connect(cluster.environ["CORRAL_DATABASE"])
        try:
            return {name: float(value) for name, value in (await connection.fetchrow(COUNTERS)).items()}
        finally:
            await connection.close()

    time.sleep(11)  # An idle backend reports its counts within ten seconds.
    postmaster = (postgres.folder / "data" / "postmaster.pid").read_text().split()[0]
    cpu = {f"CPU ms, {node.role}": cpu_ms(node.process.pid) for node in cluster.nodes}
    cpu |= {"CPU ms, PostgreSQL": cpu_ms(postmaster, children=True), "CPU ms, Temporal": cpu_ms(temporal.process.pid)}
    return time.monotonic(), asyncio.run(counters()) | cpu


def measure(cluster, read):
    """Each figure is net of what the cluster does in the same time when it is idle."""
    session = cluster.session()
    session.do(bash("true"))
    first, second = read(), read()
    cluster.model.script = lambda request: bash("date +%N > f") if len(request.results) <= STEPS else "Done."
    session.turn("Go.")
    third = read()
    cluster.model.script, session = (lambda request: "Done."), cluster.session()
    for _ in range(TURNS):
        session.turn("Hello.")
    fourth = read()

    def each(before, after, count, name):
        idle = (second[1][name] - first[1][name]) / (second[0] - first[0]) * (after[0] - before[0])
        return max(0, after[1][name] - before[1][name] - idle) / count

    return {name: (each(second, third, STEPS, name), each(third, fourth, TURNS, name)) for name in first[1]}


def main():
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="corral-cluster-")))
        stack.callback((postgres := Postgres()).close)
        stack.callback((temporal := Temporal(home)).stop)
        stack.enter_context(redirect_stdout(sys.stderr))
        cluster = stack.enter_context(Cluster(home, postgres.new_database(), temporal, takeover_seconds=10))
        costs = measure(cluster, lambda: reading(cluster, postgres, temporal))
    print(f"{'':<20}{'a bash step':>14}{'a turn':>10}")
    for name, (step, turn) in costs.items():
        print(f"{name:<20}{step:>14.1f}{turn:>10.1f}")


if __name__ == "__main__":
    main()
