import tomllib

import pytest

from corral.testing import ScriptedProvider
from tests.models.support import MODELS, Asker, Peer, models_for


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def peer():
    with Peer() as peer:
        yield peer
        peer.shutdown()


@pytest.fixture
async def make_models():
    made = []

    def make(*args, **settings):
        made.append(models_for(*args, **settings))
        return made[-1]

    yield make
    for models in made:
        await models.aclose()


@pytest.fixture
def models(provider, make_models):
    return make_models(**tomllib.loads(provider.config()))


@pytest.fixture(params=MODELS)
def ask(request, models):
    """Runs a test once for each protocol."""
    return Asker(models, request.param)


@pytest.fixture
def ask_peer(peer, make_models):
    def connect(protocol, frames):
        peer.routes = dict.fromkeys(["/v1/messages", "/chat/completions", "/responses"], frames)
        providers = {"peer": {"protocol": protocol, "base_url": peer.url, "api_key_env": "KEY"}}
        entry = {
            "provider": "peer",
            "context_window": 9000,
            "max_output_tokens": 100,
            "price": {"input": 1, "output": 1},
        }
        return Asker(make_models({"KEY": "sk-very-secret"}, providers=providers, models={"m": entry}), "m")

    return connect
