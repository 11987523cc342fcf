import pytest
from genai_prices import Usage, calc_price

from corral.domain.messages import Text, Tokens
from corral.domain.profile import Profile
from corral.domain.resources.agents import ModelConfig
from corral.models import ModelError, cost
from tests.models.support import Asker, user

KEYS = {"ANTHROPIC_API_KEY": "key", "OPENAI_API_KEY": "key"}


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-haiku-5-5", "gpt-5.5"])
@pytest.mark.parametrize("cached", [1000, 400_000])
async def test_cost_agrees_with_genai_prices_in_every_tier(make_models, model, cached):
    profile = await make_models(KEYS).profile(model)
    usage = Usage(input_tokens=cached + 300, cache_read_tokens=cached, cache_write_tokens=200, output_tokens=50)
    assert cost(profile, Tokens(100, 50, cached, 200)) == pytest.approx(float(calc_price(usage, model).total_price))
    assert Profile.model_validate_json(profile.model_dump_json()) == profile


async def test_fast_mode_and_regions_cost_more(make_models):
    profile, tokens = await make_models(KEYS).profile("claude-opus-5-5"), Tokens(1000, 1000)
    usual = cost(profile, tokens)
    assert cost(profile, tokens, ModelConfig(id=profile.id, speed="fast")) > usual
    assert cost(profile, tokens, ModelConfig(id=profile.id, inference_geo="us")) == pytest.approx(usual * 1.1)


async def test_the_settings_override_some_fields_and_leave_the_rest(make_models):
    entry = {"context_window": 40_000, "thinking": False, "price": {"input": 1, "output": 2}}
    profile = await make_models(KEYS, models={"claude-*": entry}).profile("claude-opus-5-5")
    assert (profile.context_window, profile.max_output_tokens) == (40_000, 10_000)
    assert profile.cache_marks and not profile.thinking
    assert cost(profile, Tokens(10**6, 10**6, 10**6)) == 4


@pytest.mark.parametrize(
    ("listing", "window"),
    [
        ((200, {"data": [{"id": "other", "max_model_len": 1}, {"id": "mine", "max_model_len": 9000}]}), 9000),
        ((200, {"data": [{"id": "/models/file.gguf", "meta": {"n_ctx": 4096}}]}), 4096),
        ((200, {"data": None}), 32_768),
        ((200, "<html>"), 32_768),
        ((404, {}), 32_768),
    ],
)
async def test_an_unknown_models_window_is_asked_for_once(make_models, peer, listing, window):
    peer.routes["/v1/models"] = listing
    models = make_models({"OPENAI_BASE_URL": peer.url + "/v1"})
    profile = await models.profile("mine")
    assert profile.context_window == window and profile.max_output_tokens <= window / 4
    assert cost(profile, Tokens(1, 1)) is None
    assert await models.profile("mine") is profile and len(peer.seen) == 1


def run_ollama(peer, window, prompt_tokens=20):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    peer.routes = {
        "/api/show": (200, {"capabilities": ["tools", "vision"], "model_info": {"qwen3.context_length": 262_144}}),
        "/api/generate": (200, {"done_reason": "load"}),
        "/api/ps": (200, {"models": [{"name": "other:1b"}, {"name": "qwen3:latest", "context_length": window}]}),
        "/v1/chat/completions": [{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}],
    }


@pytest.fixture
def ollama(make_models, peer):
    entries = {"ollama/*": {"context_window": 100_000}}
    return Asker(make_models({"OLLAMA_HOST": peer.url.removeprefix("http://")}, models=entries), "ollama/qwen3")


async def test_ollamas_window_is_the_one_that_it_has_loaded(ollama, peer):
    run_ollama(peer, 4096)
    profile = await ollama.models.profile("ollama/qwen3")
    assert (profile.context_window, profile.images, profile.short_prompt) == (4096, True, True)
    assert cost(profile, (await ollama(user("A plain sentence of words. " * 400))).tokens) == 0
    assert peer.body["model"] == "qwen3"


@pytest.mark.parametrize("text", ["word " * 5000, "7" * 5000, "語" * 5000], ids=["words", "digits", "kanji"])
async def test_what_ollama_would_cut_is_refused_until_its_window_grows(ollama, peer, text):
    run_ollama(peer, 4096)
    with pytest.raises(ModelError, match=r"4,096-token.*OLLAMA_CONTEXT_LENGTH") as caught:
        await ollama(user(text))
    assert caught.value.kind == "too_long" and "/v1/chat/completions" not in peer.seen
    run_ollama(peer, 32_768)
    assert (await ollama(user(text))).parts == (Text("Hi"),)


async def test_a_reply_for_which_ollama_ran_out_of_room_is_not_trusted(ollama, peer):
    run_ollama(peer, 4096, prompt_tokens=4096)
    with pytest.raises(ModelError, match="4,096"):
        await ollama()


async def test_ollama_errors_say_what_to_run(ollama, peer):
    with pytest.raises(ModelError, match="ollama pull qwen3"):
        await ollama()
    peer.shutdown()
    peer.server_close()
    with pytest.raises(ModelError, match="ollama serve"):
        await ollama()
