import gc
import json
import os
import resource
import socket
import weakref
from contextlib import ExitStack
from functools import partial
from itertools import takewhile

import pytest

from corral.api import stream as streams
from corral.testing import Pause, Thought, plan
from tests.support.server import Corral, kinds, only, said, wait_for

BOTH = ["agent.message", "agent.thinking"]


def until_idle(stream):
    return list(takewhile(lambda event: event.type != "session.status_idle", stream))


def payloads(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_previews_lead_up_to_the_event_with_their_id(corral):
    corral.model.script = [[Thought("Hm."), "\n", "One, ", Pause(0.05), "two."]]
    session = corral.session()
    with (
        session.api.events.stream(session.id, event_deltas=BOTH) as previewing,
        session.api.events.stream(session.id) as plain,
    ):
        session.send("count")
        events, without = until_idle(previewing), until_idle(plain)
    (thinking,), (message,) = only(events, "agent.thinking"), only(events, "agent.message")
    assert [start.event.id for start in only(events, "event_start")] == [thinking.id, message.id]
    deltas = only(events[: events.index(message)], "event_delta")
    assert len(deltas) > 1 and {delta.event_id for delta in deltas} == {message.id}
    assert "".join(delta.delta.content.text for delta in deltas) == said(message)
    assert without == [event for event in events if not event.type.startswith("event_")] == session.history()[:-1]


def test_a_stream_opened_just_after_sending_has_that_turn_and_no_other(corral):
    session = corral.session()
    earlier = session.turn("hello")
    session.send(plan(["Half a ", Pause(1), "thought."]))
    wait_for(lambda: len(corral.model.requests) == 2)
    with session.api.events.stream(session.id, event_deltas=BOTH) as stream:
        events = until_idle(stream)
    assert "event_delta" not in kinds(events) or "event_start" in kinds(events)
    assert [event for event in events if not event.type.startswith("event_")] == session.history()[len(earlier) : -1]


def test_resuming_from_any_event_leaves_no_gap_and_repeats_nothing(corral_on_each_database):
    corral = corral_on_each_database
    session = corral.session()
    ids = [event.id for event in session.turn("one") + session.turn("two")]
    resume = partial(corral.http.stream, "GET", session.path + "/events/stream")
    for at in range(len(ids) - 1):
        with resume(headers={"last-event-id": ids[at]}) as response:
            assert [event["id"] for _, event in zip(ids[at + 1 :], payloads(response), strict=False)] == ids[at + 1 :]
    with resume(headers={"last-event-id": "sevt_unknown"}) as response:
        assert response.status_code == 400


def impatient():
    streams.HEARTBEAT_SECONDS, streams.LONGEST_QUEUE, streams.BATCH = 0.05, 2, 3


@pytest.fixture
def tight_corral(tmp_path):
    with Corral(tmp_path, prepare=impatient) as running:
        yield running


def test_a_quiet_stream_has_heartbeats_and_asks_not_to_be_buffered(tight_corral):
    with tight_corral.http.stream("GET", tight_corral.session().path + "/events/stream") as response:
        assert (response.headers["x-accel-buffering"], response.headers.get("content-encoding")) == ("no", None)
        assert next(response.iter_lines()).startswith(":")


def test_a_reader_that_stalls_holds_up_nothing_and_misses_nothing(tight_corral):
    session = tight_corral.session()
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect(("127.0.0.1", tight_corral.port))
        reader.sendall(f"GET {session.path}/events/stream HTTP/1.1\r\nx-api-key: {tight_corral.key}\r\n\r\n".encode())
        lines = reader.makefile("rb")
        assert b"200" in lines.readline()
        for _ in range(3):
            session.turn("x" * 3_000_000)  # More than the kernel buffers, and than the model takes.
        ids = [event.id for event in session.history()]
        seen = (line[4:].strip().decode() for line in lines if line.startswith(b"id: "))
        assert [event_id for _, event_id in zip(ids, seen, strict=False)] == ids


def test_shutting_down_ends_streams_cleanly(corral):
    session = corral.session()
    with session.api.events.stream(session.id) as stream:
        corral.stop()
        assert list(stream) == []
    assert corral.process.exitcode == 0


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def test_streams_are_not_held_to_the_shells_limit_on_open_files(tmp_path):
    with Corral(tmp_path, prepare=few_files) as corral, ExitStack() as opened:
        path = corral.session().path + "/events/stream"
        assert all(opened.enter_context(corral.http.stream("GET", path)).is_success for _ in range(80))


def tell_of_freed_readers():
    gc.disable()
    begin = streams._Reader.__init__

    def begin_and_watch(reader, *arguments):
        begin(reader, *arguments)
        weakref.finalize(reader, os.write, 2, b"a reader was freed\n")

    streams._Reader.__init__ = begin_and_watch


def test_a_stream_is_freed_when_its_client_leaves_without_waiting_for_the_collector(tmp_path):
    with Corral(tmp_path, prepare=tell_of_freed_readers) as corral:
        with corral.http.stream("GET", corral.session().path + "/events/stream"):
            pass
        assert wait_for(lambda: "a reader was freed" in (tmp_path / "server.log").read_text(), seconds=10)
