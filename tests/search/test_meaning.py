"""Hybrid search: with the real all-MiniLM-L6-v2, and with a scripted embeddings endpoint."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from structlog.testing import capture_logs

from corral.models import Models, ModelSettings
from corral.search import LogSearch, meaning
from corral.store import sessions, tables
from tests.search.support import Log, exchange

TOPICS = [("cat", "kitten"), ("car", "truck"), ("rain", "storm")]


class Endpoint(ThreadingHTTPServer):
    """A text's vector says which topics it mentions. The answers come in reverse order, as the API allows."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.answer, self.released = [], self.by_topic, threading.Event()

    def by_topic(self, texts):
        vectors = [[3 * any(word in text for word in topic) - 0.1 for topic in TOPICS] for text in texts]
        return 200, {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]}

    @property
    def texts(self):
        return [text for _, _, body in self.requests for text in body["input"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers["authorization"], body))
        status, answer = self.server.answer(body["input"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
async def searching(store, endpoint):
    """Makes a search whose embedding role is the given model."""
    opened = []

    def make(model, **entry):
        url = f"http://127.0.0.1:{endpoint.server_port}/v1"
        providers = {
            name: {"protocol": name, "base_url": url, "api_key_env": "KEY"} for name in ("openai", "anthropic")
        }
        settings = {"providers": providers, "models": {model: entry} if entry else {}, "roles": {"embedding": model}}
        opened.append(Models(ModelSettings.model_validate(settings), {"KEY": "secret"}))
        return LogSearch(store, opened[-1])

    yield make
    for models in opened:
        await models.aclose()


async def test_minilm_finds_what_shares_no_word_with_the_query(store, searching, log):
    cases = {
        "why can't people sign in": "Authentication fails because the password hash changed.",
        "storage ran out": "OSError: no space left on device, the disk is full",
        "what does the dog eat": "Our puppy gets kibble twice a day.",
    }
    ids = await log.add(*cases.values(), "The button should be blue.", "fact-2001", "fact-1001", "facts: 1001")
    assert [await log.ids(query) for query in cases] == [[], [], []]
    log.search = searching("local")
    with capture_logs() as logged:
        assert [(await log.ids(query))[0] for query in cases] == ids[:3]
        assert (await log.ids("fact-1001"))[0] == ids[5]
        assert await log.ids("medieval poetry") == []
    assert not logged


async def test_an_endpoint_embeds_each_passage_once_for_each_model(searching, endpoint, log):
    log.search = searching("embedder", provider="openai", name="their-name")
    kitten, truck, _ = await log.add("a kitten", "a truck", "a storm")
    assert await log.ids("cat") == [kitten]
    (cat,) = await log.add("a cat")
    assert await log.ids("cat") == [cat, kitten]
    assert await log.ids("car") == [truck]
    assert sorted(endpoint.texts) == ["a cat", "a kitten", "a storm", "a truck", "car", "cat", "cat"]
    path, key, body = endpoint.requests[0]
    assert (path, key, body["model"]) == ("/v1/embeddings", "Bearer secret", "their-name")

    log.search = searching("another")
    assert await log.ids("car") == [truck] and endpoint.texts.count("a truck") == 2


async def test_meaning_brings_back_nothing_hidden_rewound_or_deleted(store, searching, log):
    log.search = searching("embedder")
    other = await Log.open(store, log.search)
    await other.add("kitten elsewhere")
    assert await other.ids("cat")
    kept, hidden, undone = await log.add("kitten 1", "kitten 2", "kitten 3")
    await log.rewind(undone)
    assert await log.ids("cat", hidden=[hidden]) == [kept]
    await store.write(log.workspace_id, lambda tx: sessions.remove(tx, log.id))
    assert len(await store.read(log.workspace_id, lambda tx: tx.run(tables.passage_vectors.select()).all())) == 1


async def test_a_backlog_is_shared_among_searches_and_the_starts_of_events_go_first(searching, log, monkeypatch):
    monkeypatch.setattr(meaning, "MOST_IN_A_SEARCH", 3)
    log.search = searching("embedder")
    kitten, _, result = await log.add("a kitten", *exchange("storm " * 400 + "truck"))
    assert await log.ids("cat") == [kitten]
    (hit,) = await log.find("car")
    assert hit.event_id == result and hit.offset > 1000


async def test_a_failing_model_leaves_full_text_search_and_a_warning(searching, endpoint, log, tmp_path):
    cat, kitten = await log.add("a cat", "a kitten")

    async def warning():
        with capture_logs() as logged:
            assert await log.ids("cat") == [cat]
        (line,) = logged
        assert line["log_level"] == "warning"
        return line["reason"]

    log.search = searching("embedder", provider="anthropic")
    assert "has no embeddings" in await warning()
    log.search = searching("embedder", provider="local", name=str(tmp_path))
    assert "could not be run" in await warning()
    log.search = searching("embedder")
    answers = {
        "500": lambda texts: (500, {"error": {"message": "down"}}),
        "one embedding for each": lambda texts: (200, {"data": [{"embedding": [float("nan")]}]}),
        "one length": lambda texts: (200, {"data": [{"embedding": [1] * len(text)} for text in texts]}),
    }
    for reason, endpoint.answer in answers.items():
        assert reason in await warning()
    endpoint.answer = endpoint.by_topic
    assert await log.ids("cat") == [cat, kitten]


async def test_a_model_that_hangs_is_waited_for_only_once(searching, endpoint, log, monkeypatch):
    log.search = searching("embedder")
    ids = await log.add("a cat")
    assert await log.ids("kitten") == ids
    monkeypatch.setattr(meaning, "PATIENCE_SECONDS", 0.05)
    endpoint.answer = lambda texts: (endpoint.released.wait(), (500, {}))[1]
    with capture_logs() as logged:
        assert [await log.ids("cat") for _ in range(3)] == [ids] * 3
    assert ["left alone" in line["reason"] for line in logged] == [True]
