"""The log's invariants, under generated interleavings of brains and clients."""

import asyncio
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.domain import clock, json
from corral.domain.blocks import TextBlock
from corral.domain.errors import Invalid
from corral.domain.events import Opaque
from corral.domain.events.inputs import UserMessage
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.sessions import SessionSetup
from corral.store import inbox, log, sessions, threads
from corral.store.append import Fenced, Hold, extending
from corral.store.paging import Listing, Period

W = "wrkspc_one"
SETUP = SessionSetup(
    agent=SessionAgent(id="agent_1", version=1, name="a", model={"id": "m"}), environment_id="env_1", metadata={}
)


class Holder:
    """A brain as the store sees it."""

    def __init__(self, store, session):
        self.store, self.session = store, session

    async def claim(self):
        def claim(tx):
            sessions.lock(tx, self.session.id)
            return threads.claim(tx, self.session.id, self.session.primary_thread_id)

        thread = await self.store.write(W, claim)
        self.hold = Hold(self.session.id, thread.id, thread.epoch, thread.last_seq)
        return self

    async def append(self, *events, fails=False):
        """Takes the inbox too. Returns what was logged."""

        def append(tx):
            with extending(tx, self.hold) as thread:
                waiting = inbox.pending(tx, self.hold.session_id, self.hold.thread_id)
                for event in waiting:
                    inbox.take(tx, self.hold.session_id, self.hold.thread_id, event.id)
                added = [thread.add(event) for event in (*waiting, *events)]
            if fails:
                raise Invalid("after everything was written")
            return added, thread.last_seq

        added, last_seq = await self.store.write(W, append)
        self.hold = Hold(self.hold.session_id, self.hold.thread_id, self.hold.epoch, last_seq)
        return added


async def post(store, session, text):
    event = UserMessage(content=[TextBlock(text=text)])

    def post(tx):
        sessions.lock(tx, session.id)
        inbox.post(tx, session.id, session.primary_thread_id, [event])

    await store.write(W, post)
    return event


async def listed(store, session, limit=1000, order="asc", period=Period()):  # noqa: B008
    entries, page = [], None
    while True:
        view, listing = log.View(session.id), Listing(limit, page, order, period)
        found = await store.read(
            W, partial(log.page, view=view, primary_thread_id=session.primary_thread_id, listing=listing)
        )
        entries += found.items
        if not (page := found.next_page):
            return entries


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(st.characters()), inner, max_size=3),
    max_leaves=6,
).map(json.clean)
STEP = st.tuples(st.sampled_from(["claim", "append", "append", "fail", "post"]), st.integers(0, 2), VALUES)


@settings(max_examples=25)
@given(rounds=st.lists(st.lists(STEP, max_size=4, unique_by=lambda step: step[1]), max_size=8), limit=st.integers(1, 5))
async def test_the_log_holds_exactly_what_was_acknowledged(store, rounds, limit):
    session = await store.write(W, partial(sessions.create, setup=SETUP))
    brains = [await Holder(store, session).claim() for _ in range(3)]
    logged, posted, seen, epochs = {}, [], [], {}

    async def do(kind, who, value):
        if kind == "claim":
            await brains[who].claim()
        elif kind == "post":
            posted.append(await post(store, session, json.text(value)))
        else:
            try:
                added = await brains[who].append(Opaque(type="note", value=value), fails=kind == "fail")
            except (Fenced, Invalid):
                return
            logged.update((event.id, event) for event in added)
            epochs.update((event.id, brains[who].hold.epoch) for event in added)

    for steps in rounds:
        await asyncio.gather(*(do(*step) for step in steps))
        history = await store.read(W, partial(log.after, session_id=session.id, seq=0, limit=1000))
        assert history[: len(seen)] == seen, "events never change"
        seen = history

    assert [entry.seq for entry in seen] == list(range(1, len(seen) + 1))
    assert [entry.at for entry in seen] == sorted({entry.at for entry in seen})
    assert {entry.id: entry.event().model_dump_json() for entry in seen} == {
        event_id: event.model_dump_json() for event_id, event in logged.items()
    }
    writers = [epochs[entry.id] for entry in seen]
    assert writers == sorted(writers), "a brain never writes after its successor"
    everything = await listed(store, session, limit)
    assert sorted(entry.id for entry in everything) == sorted({*logged, *(event.id for event in posted)})
    assert everything[: len(seen)] == seen, "pending input comes last"
    assert await listed(store, session, limit, "desc") == everything[::-1]


async def test_a_brain_that_missed_its_own_commit_cannot_repeat_it(store):
    brain = await Holder(store, await store.write(W, partial(sessions.create, setup=SETUP))).claim()
    before = brain.hold
    await brain.append(Opaque(type="note"))
    brain.hold = before
    with pytest.raises(Fenced):
        await brain.append(Opaque(type="note"))


async def test_stamps_rise_when_the_clock_steps_back(store, monkeypatch):
    session = await store.write(W, partial(sessions.create, setup=SETUP))
    brain = await Holder(store, session).claim()
    (first,) = await brain.append(Opaque(type="note"))
    monkeypatch.setattr(clock, "now", lambda: 1_000_000)
    (second,) = await brain.append(Opaque(type="note"))
    later = await listed(store, session, period=Period(first=clock.to_micros(first.processed_at) + 1))
    assert [entry.id for entry in later] == [second.id]


async def test_input_that_is_taken_between_two_pages_is_not_skipped(store):
    session = await store.write(W, partial(sessions.create, setup=SETUP))
    brain = await Holder(store, session).claim()
    events = [*await brain.append(Opaque(type="note")), *[await post(store, session, text) for text in "ab"]]
    page = partial(log.page, view=log.View(session.id), primary_thread_id=session.primary_thread_id)
    first = await store.read(W, partial(page, listing=Listing(2, None, "asc")))
    await brain.append()
    second = await store.read(W, partial(page, listing=Listing(2, first.next_page, "asc")))
    assert [entry.id for entry in first.items + second.items] == [event.id for event in events]
