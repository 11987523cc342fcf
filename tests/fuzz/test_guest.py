"""The guest protocol in both directions, and the frames that carry it into a container."""

import asyncio
import json
import socket
from contextlib import suppress

import pytest
from anyio.from_thread import start_blocking_portal
from pydantic import ValidationError

from corral.domain import json as corral_json
from corral.domain.errors import Invalid
from corral.hands import inputs
from corral.net.sockets import short_address
from corral.sandbox import lifecycle
from corral.sandbox.backend import Spec
from corral.sandbox.bubblewrap import Bubblewrap
from corral.sandbox.connection import Connection
from corral.sandbox.errors import Lost
from corral.sandbox.folder import Folder
from corral.sandbox.guest.channels import Channels
from corral.sandbox.settings import Limits
from tests.fuzz.damage import fuzzed
from tests.support.sandboxes import Box


def frame(content):
    return len(content).to_bytes(4) + content


def reply(**body):
    return json.dumps({"ref": 0, "body": body}).encode()


REPLIES = [
    reply(text="a", is_error=False, shell={"directory": "/workspace", "alive": True}),
    reply(text="a", is_error=False, media={"media_type": "image/png", "data": "AAAA"}),
    reply(incarnation="life", version="1", running=["a"], finished=[]),
    reply(code=0, output="a"),
]


def ask_a_guest_that_says(answer):
    async def ask(question):
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(answer[:100_000])
            theirs.shutdown(socket.SHUT_WR)
            guest = Connection(await asyncio.open_unix_connection(sock=ours))
            try:
                if believed := await question(guest):
                    believed.model_dump_json()  # It can be stored.
            except Lost as fate:
                assert str(fate) in ("died", "sent a malformed reply")
            await asyncio.wait_for(guest.closed.wait(), 30)

    async def ask_each():
        for question in (Connection.hello, lambda guest: guest.collect("a"), lambda guest: guest.execute("true", 1)):
            await ask(question)

    asyncio.run(ask_each())


@fuzzed(*REPLIES)
def test_a_node_believes_a_reply_or_loses_the_sandbox(data):
    ask_a_guest_that_says(frame(data))


@fuzzed(*(frame(each) * 2 for each in REPLIES))
def test_a_node_survives_any_framing(data):
    ask_a_guest_that_says(data)


@fuzzed(
    b"open 1 Z3Vlc3Q=\ndata 1 aGk=\ndata 1 \ndrop 1 \nopen 2 bm8=\ndata 2 aGk=\n",
    b"open 1 Z3Vlc3Q=\n" + b"data 1 aGk=\n" * 9 + b"more 1 \n",
    words=["open", "data", "more", "drop", "1", "2", "/w=="],
)
def test_channels_take_a_frame_or_refuse_it_and_always_close(data):
    async def dial(name):
        if name != "guest":
            raise FileNotFoundError(name)
        ours, theirs = socket.socketpair()
        ends.append(theirs)
        return await asyncio.open_unix_connection(sock=ours)

    async def feed():
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
        channels = Channels(lambda frame: None, dial)
        with suppress(ValueError):
            for line in data.split(b"\n"):
                channels.receive(line)
                for _ in range(len(data) % 4):
                    await asyncio.sleep(0)
        await asyncio.wait_for(channels.close(), 30)
        assert not len(channels)

    ends, faults = [], []
    asyncio.run(feed())
    for end in ends:
        end.close()
    assert not faults


@pytest.fixture(scope="module")
def portal():
    with start_blocking_portal() as running:
        yield running


@pytest.fixture(scope="module")
def box(portal, tmp_path_factory):
    """A real sandbox with no network, since damage makes up paths and commands too."""
    folder = Folder(tmp_path_factory.mktemp("fuzz") / "session")
    sandbox = portal.call(lifecycle.start, Bubblewrap(), Spec("life", folder, Limits(memory_mb=256, disk_mb=64)))
    yield Box(sandbox, folder)
    portal.call(sandbox.stop)
    folder.remove()


CALLER = {"call": "a", "thread": "main", "epoch": 1}
RUN = CALLER | {"seconds": 5, "journalled": False, "acknowledge": None, "directory": None, "expects_shell": False}
REQUESTS = [
    json.dumps({"ref": 0} | request).encode()
    for request in (
        {"op": "hello"},
        {"op": "collect", "call": "a"},
        {"op": "execute", "command": "true", "seconds": 5},
        {"op": "cancel", **CALLER, "call": "b"},
        {"op": "run", **RUN, "tool": "bash", "input": {"command": "true", "restart": False}, "variables": {"A": "b"}},
        {"op": "run", **RUN, "tool": "glob", "input": {"pattern": "*"}},
    )
]


def tell(portal, box, data):
    """The guest must go on serving its node, and hang up on this connection once it has ended."""
    with socket.socket(socket.AF_UNIX) as link, short_address(box.folder.socket) as address:
        link.settimeout(30)
        link.connect(address)
        with suppress(ConnectionError):
            link.sendall(data)
            link.shutdown(socket.SHUT_WR)
            while link.recv(1 << 16):
                pass
    try:
        assert portal.call(box.guest.hello).incarnation == "life"
    except Lost:
        pytest.fail(box.folder.log.read_text())


@fuzzed(*REQUESTS, words=['"run"', '"cancel"', '"bash"', '"read"', '"a\\nb"'])
def test_a_guest_survives_any_request(portal, box, data):
    tell(portal, box, frame(data))


@fuzzed(*(frame(each) * 2 for each in REQUESTS[:2]))
def test_a_guest_survives_any_framing(portal, box, data):
    tell(portal, box, data)


@fuzzed(
    '["write", {"file_path": "a/b.txt", "content": "one\\r\\ntwo\\n"}]',
    '["read", {"file_path": "a/b.txt", "view_range": [1, 2]}]',
    '["edit", {"file_path": "a/b.txt", "old_string": "one\\ntwo", "new_string": "two", "replace_all": true}]',
    '["glob", {"pattern": "a/**/{b,c}.[!x]x?", "path": "."}]',
    '["grep", {"pattern": "(?i)o(n|t){1}[a-z]", "path": "a", "glob": "*.txt", "ignore_case": true}]',
    '["grep", {"pattern": "(?a)(?u)a{9999999999}"}]',
    words=[
        "**/",
        "[z-a]",
        "(?a)(?u)",
        "(?<=a+)",
        "{99999999999}",
        "~",
        "~nobody",
        '"' + "(" * 2000 + '"',
        '"a{9999999999}"',
    ],
)
def test_a_file_tool_answers_any_input_that_passes_the_server(portal, box, data):
    try:
        tool, given = corral_json.parse(data)
        shape = {
            each.__name__.lower(): each for each in (inputs.Read, inputs.Write, inputs.Edit, inputs.Glob, inputs.Grep)
        }
        arguments = shape[tool].model_validate(given).model_dump()
    except (Invalid, ValidationError, ValueError, TypeError, KeyError):
        return
    result = portal.call(lambda: box.call(tool, arguments, seconds=5, journalled=False))
    assert not result.text.startswith(("The tool failed", "The tool's process"))
