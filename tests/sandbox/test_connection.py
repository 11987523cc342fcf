"""A guest that misbehaves, played by the test."""

import asyncio
import json
import socket

import pytest

from corral.sandbox import connection
from corral.sandbox.connection import Connection
from corral.sandbox.errors import Lost


def frame(content):
    return len(content).to_bytes(4) + content


def reply(**body):
    return frame(json.dumps({"ref": 0, "body": body}).encode())


async def collect(answer):
    ours, theirs = socket.socketpair()
    with theirs:
        guest = Connection(await asyncio.open_unix_connection(sock=ours))
        sending = asyncio.create_task(asyncio.to_thread(theirs.sendall, answer))
        try:
            return await guest.collect("call")
        finally:
            await sending
            guest.close("is not needed")


@pytest.mark.parametrize(
    "answer",
    [
        b"\xff\xff\xff\xff",
        frame(b"{"),
        frame(b"[]"),
        frame(b"[" * 5000),
        frame(b'{"ref": [], "body": null}'),
        reply(text=1, is_error=False),
        reply(text="x" * 200_001, is_error=False),
        reply(text="a", is_error=False, media={"media_type": "text/html", "data": ""}),
        reply(text="a", is_error=False, media={"media_type": "image/png", "data": "not base64"}),
    ],
    ids=lambda answer: repr(answer[-30:]),
)
async def test_a_malformed_reply_loses_the_sandbox_and_nothing_else(answer):
    with pytest.raises(Lost, match="malformed"):
        await collect(answer)


async def test_a_lone_surrogate_and_an_unknown_field_are_harmless():
    assert (await collect(reply(text="a\ud800", is_error=False, later="field"))).text == "a\ufffd"


async def test_silence_has_a_deadline(monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.05)
    with pytest.raises(Lost, match="stopped answering"):
        await collect(b"\0\0")
