"""The blocking client, for the commands that run an event loop."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import ParamSpec, TypeVar

from corral.cli.sessions import Session
from corral.cli.watching.feed import Feed
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Unlike with `asyncio.to_thread`, a server that does not answer cannot keep the process from ending."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(function(*args, **kwargs))
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


@asynccontextmanager
async def listening(session: Session, after: str | None) -> AsyncIterator[AsyncIterator[JsonObject]]:
    """What a `Feed` yields."""
    loop, heard = asyncio.get_running_loop(), asyncio.Queue[JsonObject | Exception]()
    feed = await off_loop(Feed(session, after).__enter__)

    def listen() -> None:
        with suppress(RuntimeError):  # The loop has ended.
            try:
                for event in feed:
                    loop.call_soon_threadsafe(heard.put_nowait, event)
            except (CorralError, OSError) as error:
                loop.call_soon_threadsafe(heard.put_nowait, error)
            finally:
                feed.__exit__()

    async def events() -> AsyncIterator[JsonObject]:
        while not isinstance(item := await heard.get(), Exception):
            yield item
        raise item

    threading.Thread(target=listen, daemon=True).start()
    try:
        yield events()
    finally:
        feed.hang_up()
