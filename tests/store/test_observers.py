import pytest

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.resources.vaults import Vault
from corral.store import jobs, notices, records

pytestmark = pytest.mark.anyio

NOW = clock.to_datetime(0)


def vault(key):
    return Vault(id=key, display_name=key, metadata={}, created_at=NOW, updated_at=NOW)


async def test_observers_work_in_the_transaction_and_see_each_others_signals(store):
    seen = []

    def note(tx, signals):
        seen.extend(message.verb if topic == records.TOPIC else message.type for topic, message in signals)

    def react(tx, signals):
        for topic, message in signals:
            if topic == records.TOPIC and message.verb == "archived":
                notices.post(tx, "corral.reacted", message.record.id)
            if topic == records.TOPIC and message.record.id == "vetoed":
                raise Invalid("no")

    store.observers += [note, react]
    await store.write("w", lambda tx: records.put(tx, records.put(tx, vault("a"))))
    await store.write("w", lambda tx: records.remove(tx, records.archive(tx, Vault, "a")))
    assert seen == ["created", "updated", "archived", "deleted", "corral.reacted"]

    with pytest.raises(Invalid):
        await store.write("w", lambda tx: records.put(tx, vault("vetoed")))
    assert await store.read("w", lambda tx: records.state(tx, "vault", "vetoed")) == "missing"


async def test_an_attempt_that_is_undone_leaves_neither_rows_nor_signals(store):
    def refused(tx):
        with tx.attempt():
            records.put(tx, vault("refused"))
            raise Invalid("no")

    def work(tx):
        with tx.attempt():
            records.put(tx, vault("kept"))
            with tx.attempt(keep=False):
                jobs.schedule(tx, "rehearsed", "key")
        with pytest.raises(Invalid):
            refused(tx)
        return [message.record.id for _, message in tx.signals]

    assert await store.write("w", work) == ["kept"]
    assert [each.id for each in await store.read("w", lambda tx: records.under(tx, Vault, [""]))] == ["kept"]
    assert not await store.read("w", lambda tx: jobs.exist(tx, ["rehearsed"]))
