"""Looking for a few sessions must not read them all. SQLite counts the instructions that a query takes."""

from functools import partial

import pytest

from corral.domain.resources.sessions import Stopped
from corral.domain.standing import Standing
from corral.features.telemetry.routes import _counts
from corral.store import open_store, sessions, spending
from corral.store.paging import Listing
from corral.store.sessions import Filter
from tests.store.test_log import SETUP, W

DONE = Standing(stop_reason=Stopped(type="end_turn")).model_dump_json()
FILTERS = {
    "statuses": Filter(statuses=["running"]),
    "running": Filter(state="running"),
    "waiting": Filter(state="waiting"),
    "failed": Filter(state="failed"),
    "id_prefix": Filter(id_prefix="sesn_0123abcd"),
    "a session's page": Filter(state="waiting", id_prefix="sesn_0123abcd"),
}
QUERIES = {name: partial(sessions.page, listing=Listing(20), only=only) for name, only in FILTERS.items()} | {
    "metrics": _counts,
    "a raised cap": partial(spending.unfinished_sessions, key_id="key_1"),
}


def add_finished_sessions(tx):
    for _ in range(50):
        sessions.change(tx, sessions.create(tx, SETUP).id, standing=DONE)


def instructions(query, tx):
    counted, driver = [], tx.connection.connection.driver_connection
    query(tx)  # The first run also compiles it.
    driver.set_progress_handler(lambda: counted.append(1), 1)
    query(tx)
    driver.set_progress_handler(None, 1)
    return len(counted)


@pytest.mark.parametrize("name", QUERIES)
async def test_finished_sessions_add_nothing_to_the_cost_of_finding_others(tmp_path, name):
    store, costs = await open_store(tmp_path), []
    for _ in range(2):
        await store.write(W, add_finished_sessions)
        costs.append(await store.write(W, partial(instructions, QUERIES[name])))
    await store.close()
    assert costs[1] - costs[0] < 10
