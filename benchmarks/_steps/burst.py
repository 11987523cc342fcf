"""Many sessions that start at once, driven over bare sockets so that the client costs little of the two cores."""

import asyncio
import json
import time

GO = {"events": [{"type": "user.message", "content": [{"type": "text", "text": "Go."}]}]}


def first_messages(server, agent_id, environment_id, sessions):
    """For each session, the seconds from the burst's start to its first message."""
    port = server.http.base_url.port

    async def one(start):
        calls, stream = [await asyncio.open_connection("127.0.0.1", port) for _ in range(2)]
        session = await _post(calls, "/v1/sessions", {"agent": agent_id, "environment_id": environment_id})
        await _send(stream, "GET", f"/v1/sessions/{session['id']}/events/stream")
        await _post(calls, f"/v1/sessions/{session['id']}/events", GO)
        await stream[0].readuntil(b"event: agent.message")
        seconds = time.perf_counter() - start
        await stream[0].readuntil(b"event: session.status_idle")
        for _, writer in (calls, stream):
            writer.close()
        return seconds

    async def burst():
        start = time.perf_counter()
        async with asyncio.timeout(60):
            return await asyncio.gather(*(one(start) for _ in range(sessions)))

    return asyncio.run(burst())


async def _send(connection, method, path, body=""):
    """Returns the reply's head."""
    reader, writer = connection
    headers = f"host: 127.0.0.1\r\nx-api-key: k\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head
    return head


async def _post(connection, path, body):
    head = await _send(connection, "POST", path, json.dumps(body))
    length = int(head.partition(b"content-length: ")[2].partition(b"\r\n")[0])
    return json.loads(await connection[0].readexactly(length))
