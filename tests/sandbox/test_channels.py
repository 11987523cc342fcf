import asyncio
import random
import socket

import pytest

from corral.sandbox.guest.channels import Channels


async def pair():
    return [await asyncio.open_unix_connection(sock=end) for end in socket.socketpair()]


class Link:
    """Both ends of a ferry. `connect` gives a client's streams, and those of the server that it reached."""

    def __init__(self):
        soon, self.servers, self.carrying = asyncio.get_running_loop().call_soon, asyncio.Queue(), []
        self.inner = Channels(lambda frame: soon(self.outer.receive, frame))
        self.outer = Channels(lambda frame: soon(self.inner.receive, frame), self.dial)

    async def dial(self, name):
        if name == "absent":
            raise FileNotFoundError
        near, far = await pair()
        self.servers.put_nowait(far)
        return near

    async def call(self, name):
        near, far = await pair()
        self.carrying.append(asyncio.create_task(self.inner.carry(name, far)))
        return near

    async def connect(self):
        return await self.call("server"), await self.servers.get()


async def test_bytes_cross_unchanged_in_both_directions_beside_a_stalled_channel():
    link, seeded = Link(), random.Random(1)
    stalled, deaf = await link.connect()
    stalled[1].write(bytes(8 << 20))

    async def exchange(streams, sent):
        streams[1].write(sent)
        streams[1].write_eof()
        received = await streams[0].read()
        streams[1].close()
        return received

    for sizes in [(0, 0), (1, 900_000), (900_000, 0), *((seeded.randrange(500_000),) * 2 for _ in range(5))]:
        sent = [seeded.randbytes(size) for size in sizes]
        assert await asyncio.gather(*map(exchange, await link.connect(), sent)) == sent[::-1]
    assert stalled[1].transport.get_write_buffer_size() > 4 << 20  # It waits at its source.
    deaf[1].close()
    stalled[1].close()
    await asyncio.wait_for(asyncio.gather(*link.carrying), 10)
    assert not len(link.inner)


async def test_a_refusal_arrives_although_the_request_is_never_read():
    link = Link()
    client, server = await link.connect()
    client[1].write(b"request")
    server[1].write(b"refused")
    server[1].close()
    assert await client[0].readexactly(7) == b"refused"
    client[1].close()
    assert await (await link.call("absent"))[0].read() == b""
    await asyncio.wait_for(asyncio.gather(*link.carrying), 10)


@pytest.mark.parametrize(
    "frames", [[b"Traceback"], [b"data 1 !"], [b"jump 1 "], [b"open 1 "], [b"more 1 "], [b"data 1 QQ=="] * 9]
)
async def test_a_frame_that_breaks_the_rules_is_refused(frames):
    channels = Channels(lambda _: None, lambda _: asyncio.Future())
    channels.receive(b"open 1 ")
    with pytest.raises(ValueError):
        for frame in frames:
            channels.receive(frame)
    await channels.close()
