import subprocess
import sys

import pytest
from pydantic import ValidationError

from corral.domain.errors import Invalid, Misconfigured
from corral.domain.resources.agents import ModelConfig
from corral.domain.wire import explain
from corral.models import ModelError, ModelSettings
from tests.models.support import Asker, models_for

ANTHROPIC = {"ANTHROPIC_API_KEY": "sk-ant"}
OWN = ("127.0.0.1", 8420)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"models": {"big": {"provider": "nowhere"}}}, "models.big.provider"),
        ({"models": {"big": {"window": 1}}}, "models.big.window"),
        ({"models": {"big": {"context_window": 0}}}, "models.big.context_window"),
        ({"models": {"big": {"context_window": 9, "max_output_tokens": 9}}}, "max_output_tokens"),
        ({"models": {"big": {"price": {"input": -1, "output": 1}}}}, "models.big.price.input"),
        ({"providers": {"p": {"protocol": "grpc"}}}, "providers.p.protocol"),
        ({"providers": {"p": {"protocol": "openai", "base_url": "llm.example.com"}}}, "providers.p.base_url"),
        ({"providers": {"p": {"protocol": "openai", "base_url": "http://u:hunter2@h"}}}, "providers.p.base_url"),
        ({"providers": {"p": {"protocol": "openai", "api_key_env": "sk-hunter2"}}}, "providers.p.api_key_env"),
        ({"providers": {"local": {"protocol": "openai"}}}, "providers.local"),
        ({"roles": {"poet": "big"}}, "roles.poet"),
    ],
)
def test_a_mistake_in_the_settings_names_its_field(settings, field):
    with pytest.raises(ValidationError) as caught:
        ModelSettings.model_validate(settings)
    line = explain(caught.value.errors())
    assert field in line and "hunter2" not in line


def test_with_nothing_configured_the_ways_on_are_named():
    models = models_for()
    assert models.default_model is None
    with pytest.raises(Invalid, match=r"ANTHROPIC_API_KEY.*ollama/NAME.*local.*corral\.toml"):
        models.check(ModelConfig(id="big"))
    for model in ("local", "ollama/qwen3:8b"):
        models.check(ModelConfig(id=model))


@pytest.mark.parametrize(("variable", "other"), [("ANTHROPIC_API_KEY", "gpt-5"), ("OPENAI_API_KEY", "claude-opus-5")])
async def test_one_key_gives_a_default_model_with_a_known_price(make_models, variable, other):
    models = make_models({variable: "key"})
    profile = await models.profile(models.default_model)
    assert profile.price.output > 0 and profile.context_window >= 200_000 and profile.images
    with pytest.raises(Invalid, match="_API_KEY is not set"):
        models.check(ModelConfig(id=other))


@pytest.mark.parametrize(("vendor", "path", "protocol"), [("ANTHROPIC", "", "anthropic"), ("OPENAI", "/v1/", "openai")])
async def test_a_base_url_in_the_environment_serves_any_id(make_models, provider, vendor, path, protocol):
    await Asker(make_models({f"{vendor}_BASE_URL": provider.url + path, f"{vendor}_API_KEY": "key\n"}), "any")()
    request = provider.requests[-1]
    assert (request.protocol, request.model, request.headers["authorization"]) == (protocol, "any", "Bearer key")


async def test_an_exact_id_comes_before_a_glob_and_a_name_replaces_the_id(make_models, provider):
    providers = {"p": {"protocol": "openai", "base_url": provider.url + "/v1"}}
    entries = {"big-*": {"provider": "p", "name": "stand-in"}, "big-1": {"provider": "p"}}
    models = make_models(providers=providers, models=entries)
    for model in ("big-1", "big-2"):
        await Asker(models, model)()
    assert [request.model for request in provider.requests] == ["big-1", "stand-in"]
    assert models.default_model == "big-1"


async def test_a_vendors_key_does_not_go_to_another_provider(ask, provider, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "sk-private")
    await ask()
    assert "sk-private" not in str(provider.requests[-1].headers)


async def test_a_missing_key_stops_only_its_own_models():
    providers = {"p": {"protocol": "openai", "api_key_env": "GATEWAY_KEY"}}
    models = models_for(ANTHROPIC, providers=providers, models={"big": {"provider": "p"}})
    models.check(ModelConfig(id="claude-opus-5"))
    with pytest.raises(ModelError, match="GATEWAY_KEY is not set"):
        await models.profile("big")


@pytest.mark.parametrize("url", ["http://127.0.0.1:8420", "http://LOCALHOST:8420/v1", "http://[::1]:8420/"])
def test_corral_is_refused_as_its_own_provider(url):
    with pytest.raises(Misconfigured, match=r"providers\.p\.base_url"):
        models_for({}, ("0.0.0.0", 8420), providers={"p": {"protocol": "anthropic", "base_url": url}})
    with pytest.raises(Misconfigured, match="ANTHROPIC_BASE_URL"):
        models_for({**ANTHROPIC, "ANTHROPIC_BASE_URL": url}, OWN)


def test_a_shell_that_is_set_up_to_drive_corral_can_still_start_it():
    models = models_for({**ANTHROPIC, "ANTHROPIC_BASE_URL": "http://localhost:8420", "OPENAI_API_KEY": "k"}, OWN)
    assert models.default_model.startswith("gpt-")
    with pytest.raises(Invalid, match="ANTHROPIC_BASE_URL is the address of this Corral"):
        models.check(ModelConfig(id="claude-opus-5"))


@pytest.mark.parametrize(
    ("option", "able", "unable"),
    [
        ({"effort": "max"}, "claude-opus-5-5", "claude-opus-4-5"),
        ({"effort": "low"}, "ollama/gpt-oss", "local"),
        ({"speed": "fast"}, "claude-opus-5-5", "claude-haiku-4-5"),
        ({"inference_geo": "us"}, "claude-opus-5-5", "ollama/llama3"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(option, able, unable):
    models = models_for(ANTHROPIC)
    models.check(ModelConfig(id=able, **option))
    with pytest.raises(Invalid, match=f"model.{next(iter(option))}"):
        models.check(ModelConfig(id=unable, **option))


def test_no_sdk_is_imported_until_warm_and_then_only_the_configured_one():
    program = """
import asyncio, sys
from corral.models import Models, ModelSettings
heavy = lambda: [name for name in ("anthropic", "openai", "genai_prices", "PIL", "numpy") if name in sys.modules]
models = Models(ModelSettings(), {"OPENAI_API_KEY": "key"})
print(heavy())
asyncio.run(models.warm())
print(heavy())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["[]", "['openai']"]
