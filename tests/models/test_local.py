"""Local models, with a real one of 135M parameters in llama.cpp's real server."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from corral.domain.errors import Misconfigured
from corral.domain.messages import Text, Tokens, ToolCall, ToolResult, ToolSpec
from corral.models import ModelError, ModelSettings, cost
from corral.models.catalog import catalog
from corral.models.local import prepare
from corral.models.local.hub import choose
from corral.models.local.process import LocalModel
from corral.models.local.weights import folder, ready
from corral.models.routing import configured_route
from tests.models.support import Asker, assistant, user

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {"context_window": 512, "max_output_tokens": 12, "temperature": 0}
QUESTION = user("What is the capital of France?")

pytestmark = pytest.mark.timeout(300)


def preparing(model, **environ):
    program = f"import corral.models as m, corral.models.local as l; l.prepare({model!r}, m.ModelSettings())"
    return subprocess.Popen(
        [sys.executable, "-c", program], stderr=subprocess.PIPE, text=True, env=os.environ | environ
    )


def model_processes(parent):
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (
                b"local.child" in (path / "cmdline").read_bytes()
                and f"PPid:\t{parent}\n" in (path / "status").read_text()
            ):
                found.append(int(path.name))
    return found


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Prepares the model the hard way: one attempt is killed as it converts, and then two run at once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        with preparing(f"local/{TINY}") as doomed:
            while doomed.poll() is None and not (folder(TINY) / "model.partial").exists():
                time.sleep(0.01)
            doomed.kill()
        rivals = [preparing(f"local/{TINY}") for _ in range(2)]
        output = "".join(rival.communicate()[1] for rival in rivals)
        assert [rival.returncode for rival in rivals] == [0, 0], output
        yield output
        ready(TINY).unlink()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_a_model_is_converted_once_and_leaves_nothing_behind(first_run, capsys):
    assert first_run.count("Converting") == 1
    assert {path.name for path in folder(TINY).iterdir()} - {"server.log"} == {"lock", "model.gguf", "ready"}
    prepare(f"local/{TINY}", ModelSettings())
    assert capsys.readouterr().err == ""


async def test_a_local_model_answers_for_free_and_is_restarted_if_it_dies(first_run, make_models):
    models = make_models(models={"tiny": {"provider": "local", "name": str(ready(TINY)), **SMALL}})
    profile = await models.profile("tiny")
    assert (profile.context_window, cost(profile, Tokens(9, 9))) == (512, 0)
    (first,) = model_processes(os.getpid())
    os.kill(first, signal.SIGKILL)
    while Path(f"/proc/{first}").exists():
        await asyncio.sleep(0.01)
    assert "Paris" in (await Asker(models, "tiny")(QUESTION)).parts[0].text
    await models.aclose()
    assert model_processes(os.getpid()) == []


async def test_each_protocol_works_against_llama_cpp(first_run, make_models):
    server = LocalModel(configured_route(f"local/{TINY}", ModelSettings(models={"local/*": SMALL})))
    try:
        provider, _ = await server.running()
        assert httpx2.post(provider.base_url + "/chat/completions", json={}, trust_env=False).status_code == 401
        for protocol in ("openai", "openai-responses", "anthropic"):
            url = provider.base_url.removesuffix("/v1" if protocol == "anthropic" else "")
            providers = {"p": {"protocol": protocol, "base_url": url, "api_key_env": "KEY"}}
            ask = Asker(
                make_models({"KEY": provider.key}, providers=providers, models={"m": {"provider": "p", **SMALL}}), "m"
            )
            reply = await ask(QUESTION)
            assert "Paris" in reply.parts[0].text == "".join(ask.seen.deltas)
            steps = assistant("Looking.", ToolCall("a", "find", {"q": "x"})), user(ToolResult("a", (Text("Paris"),)))
            longer = await ask(QUESTION, *steps, tools=[ToolSpec("find", "Finds.", {})])
            assert longer.tokens.input + longer.tokens.cache_read > reply.tokens.input + reply.tokens.cache_read + 50
            with pytest.raises(ModelError, match="512") as caught:
                await ask(user("word " * 600))
            assert caught.value.kind == "too_long"
    finally:
        await server.stop()


def test_the_model_goes_when_its_server_is_killed(first_run):
    program = f"""
import asyncio, corral.models as m
async def main():
    models = m.Models(m.ModelSettings(models={{"local/*": {SMALL}}}), {{}})
    print((await models.profile("local/{TINY}")).name, flush=True)
    await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout.readline().strip() == TINY
        (child,) = model_processes(server.pid)
        server.kill()
    deadline = time.monotonic() + 20
    while is_running(child) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_running(child)


def test_the_next_model_stands_in_when_the_first_cannot_be_downloaded(empty_cache, peer, tmp_path):
    first, second = catalog().local.choices
    folder(second).mkdir(parents=True)
    (folder(second) / "ready").write_bytes(b"GGUF")
    with preparing("local", HF_ENDPOINT=peer.url) as process:
        assert f"{first} could not be downloaded (HTTP 404). Using {second} instead" in process.stderr.read()
    assert process.returncode == 0


@pytest.mark.parametrize("settings", [{}, {"models": {"*": {"silence_seconds": 60}}}])
@pytest.mark.parametrize("name", ["someone/some-GGUF", __file__])
async def test_a_client_cannot_choose_what_the_server_opens_or_downloads(empty_cache, make_models, settings, name):
    with pytest.raises(ModelError, match="has not been set up"):
        await make_models(**settings).profile(f"local/{name}")
    assert not folder(name).exists()


async def test_a_damaged_file_is_reported_with_the_log(empty_cache, make_models, tmp_path):
    (path := tmp_path / "my model.gguf").write_bytes(b"GGUF and no more")
    prepare(f"local/{path}", ModelSettings())
    with pytest.raises(ModelError, match=r"could not be loaded.*server\.log"):
        await make_models().profile(f"local/{path}")


@pytest.mark.parametrize(("name", "words"), [(__file__, "not a GGUF file"), ("./typo.gguf", "neither a file nor")])
def test_a_wrong_path_is_named(empty_cache, name, words):
    with pytest.raises(Misconfigured, match=words):
        prepare(f"local/{name}", ModelSettings())


def test_only_local_models_need_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    prepare("ollama/qwen3", ModelSettings())
    with pytest.raises(Misconfigured, match="`local` extra"):
        prepare("local", ModelSettings())


@pytest.mark.parametrize(
    ("wanted", "files"),
    [
        ("", ["m-Q4_K_M.gguf"]),
        ("q8_0", ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]),
        ("m-F16.gguf", ["m-F16.gguf"]),
    ],
)
def test_one_model_is_chosen_from_a_repository(wanted, files):
    shards = [f"m-Q8_0-0000{number}-of-00002.gguf" for number in (2, 1)]
    assert choose("a/b", ["README.md", "a-mmproj-Q4_K_M.gguf", "m-F16.gguf", "m-Q4_K_M.gguf", *shards], wanted) == files
