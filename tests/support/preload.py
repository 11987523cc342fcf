"""Done once, in the process that test servers and commands are forked from, so that none has to do it again."""

import gc
import os
import signal
import tempfile
import threading
from importlib import import_module
from pathlib import Path
from unittest import mock

from corral import cli, server, settings
from corral.api.lazy import LazyRoute
from corral.brain import policies
from corral.domain.wire import Wire
from corral.hands import Hands
from tests.support.server import Corral, bash

# What the product imports only when it is needed.
_LATE = (
    *("corral.store.postgres", "corral.features.mcp.tools", "corral.console.site", "corral.cli.daemon"),
    *("corral.cluster.member", "corral.blobs.bucket", "corral.cli.conversation.app", "corral.net.client"),
    *("genai_prices.data", "PIL.Image"),
    *("openai.resources.chat", "openai.resources.responses", "truststore", "yaml", "pathspec", "standardwebhooks"),
    *(f"corral.cli.commands.{target.partition(':')[0]}" for target, _ in cli.COMMANDS.values()),
)


def _rehearse(home):
    """Serves one session, which fills whatever caches a server and its libraries fill on first use."""
    corral = Corral(home)

    def play():
        try:
            corral.session().do(bash("true"))
            for model in ("scripted-chat", "scripted-responses"):
                corral.session(corral.agent(model, tools=[])).do("Hello.")
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    player = threading.Thread(target=play)
    with corral.model, corral.http, corral.sdk, mock.patch.dict(os.environ, corral.environ, clear=True):
        loaded = settings.load(home / "corral.toml")
        server.serve(loaded, data=corral.data, host="127.0.0.1", port=corral.port, on_ready=lambda _: player.start())
        player.join()


for name in _LATE:
    import_module(name)
for each in gc.get_objects():
    if issubclass(type(each), LazyRoute):
        each.build()
models = [Wire]
for model in models:
    models += model.__subclasses__()
    model.model_rebuild()
with tempfile.TemporaryDirectory() as folder:
    _rehearse(Path(folder))
policies._installed.cache_clear()  # A test may install one.
Hands._probe = mock.AsyncMock()  # It starts a sandbox only to log whether it can.
gc.freeze()
