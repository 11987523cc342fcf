"""The server's own search, over a log that is being replayed."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from corral.brain.collector import HITS
from corral.context.needs import Search
from corral.domain.events import Event
from corral.domain.resources.agents import ModelConfig, SessionAgent
from corral.domain.resources.sessions import SessionSetup
from corral.models import Models, ModelSettings
from corral.replay.player import Find
from corral.search import LogSearch
from corral.store import Tx, open_store, sessions
from corral.store.append import SessionLog

_WORKSPACE = "wrkspc_replay"


@contextmanager
def scratch_search() -> Iterator[Find]:
    """For one log, on a thread that has no event loop. It ranks by words alone, since embedding is a model call.

    The session's own index would know what comes later, so the events so far are copied to a throwaway database.
    """
    with ExitStack() as stack:
        copy: _Copy | None = None

        def find(log: Sequence[Event], need: Search) -> Sequence[tuple[str, str]]:
            nonlocal copy
            copy = copy or _Copy(stack)
            return copy.find(log, need)

        yield find


class _Copy:
    def __init__(self, stack: ExitStack) -> None:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="corral-replay-")))
        self._run = stack.enter_context(asyncio.Runner()).run
        self._store = self._run(open_store(folder))
        stack.callback(lambda: self._run(self._store.close()))
        self._search, self._copied = LogSearch(self._store, Models(ModelSettings(), {})), 0
        agent = SessionAgent(id="agent_replay", version=1, name="replay", model=ModelConfig(id="none"))
        setup = SessionSetup(agent=agent, environment_id="env_replay", metadata={})
        self._session = self._run(self._store.write(_WORKSPACE, lambda tx: sessions.create(tx, setup)))

    def find(self, log: Sequence[Event], need: Search) -> list[tuple[str, str]]:
        def append(tx: Tx) -> None:
            copy = SessionLog(tx, self._session.id)
            for event in log[self._copied :]:
                copy.add(event, self._session.primary_thread_id)
            copy.save()

        self._run(self._store.write(_WORKSPACE, append))
        self._copied = len(log)
        hits = self._run(self._search.find(_WORKSPACE, self._session.id, need.query, limit=HITS, hidden=need.in_view))
        return [(hit.event_id, hit.passage) for hit in hits]
