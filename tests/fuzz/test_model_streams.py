"""A provider's stream of events, from its bytes to a reply that can be logged."""

import pytest
from anyio.from_thread import start_blocking_portal
from pydantic import TypeAdapter

from corral.domain import json
from corral.models.exchange import ModelError, Reply
from corral.testing import Call, streams
from corral.testing.request import Request
from tests.fuzz.damage import fuzzed
from tests.models.support import Asker, models_for
from tests.support.sites import Site

REPLY = TypeAdapter(Reply)
DIALECTS = {"anthropic": streams.Messages, "openai": streams.Chat, "openai-responses": streams.Responses}


def sample(protocol):
    stream = DIALECTS[protocol](Request(protocol, "m", "", [], [], 9, {"stream_options": {"include_usage": True}}, {}))
    call = Call("bash", {"command": "ls"}, id="call_1")
    frames = [*stream.start(), *stream.thought("Hm."), *stream.text("Hi"), *stream.use(call), *stream.end(None)]
    return protocol.encode() + b"|" + b"".join(map(stream.encode, frames))


@pytest.fixture(scope="module")
def ask():
    def ask(protocol, events):
        site.answer = lambda http: http.reply(events, content_type="text/event-stream")
        return portal.call(Asker(models, protocol))

    with Site(tls=False) as site, start_blocking_portal() as portal:
        providers = {name: {"protocol": name, "base_url": site.url("127.0.0.1")} for name in DIALECTS}
        traits = {"context_window": 9000, "max_output_tokens": 100, "price": {"input": 1, "output": 1}}
        models = models_for(providers=providers, models={name: {"provider": name, **traits} for name in DIALECTS})
        yield ask
        portal.call(models.aclose)


@fuzzed(*map(sample, DIALECTS), words=["\n\n", "data: ", '"error"', '"type"', "[DONE]", '{"error": {"code": 429}}'])
def test_any_stream_gives_a_reply_that_can_be_logged_or_a_model_error(ask, data):
    protocol, _, events = data.partition(b"|")
    try:
        reply = ask(protocol.decode() if protocol in map(str.encode, DIALECTS) else "openai", events)
    except ModelError as error:
        json.dumps(error.message)
    else:
        REPLY.validate_json(json.dumps(reply), strict=True)
