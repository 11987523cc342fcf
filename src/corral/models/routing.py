"""From a model's id to the provider that serves it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from corral.domain.errors import Invalid
from corral.domain.json import JsonObject
from corral.domain.profile import Traits
from corral.domain.resources.agents import ModelConfig
from corral.models.catalog import catalog, matches
from corral.models.providers import Provider
from corral.models.settings import ModelEntry, ModelSettings, Overrides

_WAYS_ON = (
    "Set ANTHROPIC_API_KEY or OPENAI_API_KEY and name one of that vendor's models, use ollama/NAME or local, "
    "or add the model to corral.toml."
)


@dataclass(frozen=True, slots=True)
class Route:
    id: str
    provider: str
    name: str
    """The provider's name for the model. For the default local model it is empty."""
    configured: JsonObject
    """The profile's fields that corral.toml sets."""
    listed: bool
    """The operator chose this name, and did not leave the choice to a client."""

    @property
    def shipped(self) -> JsonObject:
        if backend := catalog().backends.get(self.provider):
            return _set_fields(backend)
        name = self.name.rpartition("/")[2].lower()  # Gateways put the vendor in front.
        families = (family for family in catalog().families if matches(name, family.match))
        return {field: value for family in families for field, value in _set_fields(family).items()}

    def check(self, config: ModelConfig, provider: Provider | None) -> None:
        """Refuses options that this model would not honour."""
        traits: Traits = Overrides(**(self.shipped | self.configured))
        if config.effort and traits.efforts is not None and config.effort.type not in traits.efforts:
            raise Invalid(f"model.effort: {self.id} takes {', '.join(traits.efforts) or 'no effort level'}.")
        if config.speed == "fast" and not traits.fast:
            raise Invalid(f"model.speed: {self.id} has no fast mode.")
        regions = traits.regions if provider and provider.protocol == "anthropic" else {}
        if config.inference_geo and config.inference_geo not in regions:
            raise Invalid(f"model.inference_geo: {self.id} takes {', '.join(regions) or 'no region'}.")


def find_route(model_id: str, settings: ModelSettings, providers: Mapping[str, Provider]) -> Route:
    if route := configured_route(model_id, settings):
        if route.provider != "local" and (problem := providers[route.provider].problem):
            raise Invalid(f"The model {model_id} cannot be used: {problem}")
        return route
    _, entry = _entry(model_id, settings)
    name = entry.name or model_id
    vendors = catalog().vendors
    makers = [providers[key] for key, vendor in vendors.items() if matches(name, vendor.serves)]
    # A server of the operator's own choosing may have any model.
    gateways = [providers[key] for key in reversed(vendors) if not providers[key].is_vendor]
    if provider := next((provider for provider in makers + gateways if not provider.problem), None):
        return Route(model_id, provider.name, name, _set_fields(entry), listed=False)
    reasons = [provider.problem for provider in makers + gateways if provider.problem]
    listed = f" Configured: {', '.join(settings.models)}." if settings.models else ""
    raise Invalid(" ".join([f"No provider serves the model {model_id}.", *reasons[:1], _WAYS_ON]) + listed)


def configured_route(model_id: str, settings: ModelSettings) -> Route | None:
    """The route that corral.toml or the id's prefix gives, whatever the environment holds."""
    pattern, entry = _entry(model_id, settings)
    prefix, _, rest = model_id.partition("/")
    provider = entry.provider or (prefix if prefix in catalog().backends else None)
    if provider is None:
        return None
    if provider == prefix and provider in catalog().backends:
        name = entry.name or rest
    else:
        name = entry.name or ("" if provider == "local" else model_id)
    if provider == "ollama" and not name:
        raise Invalid("Name the Ollama model, as in ollama/NAME. `ollama list` shows the names.")
    listed = not name or bool(entry.name) or pattern.startswith("local/") or model_id == settings.default_model
    return Route(model_id, provider, name, _set_fields(entry), listed)


def default_model(settings: ModelSettings, providers: Mapping[str, Provider]) -> str | None:
    named = (key for key, entry in settings.models.items() if entry.provider and not set(key) & set("*?["))
    vendors = catalog().vendors.items()
    keyed = (vendor.default_model for key, vendor in vendors if providers[key].key and not providers[key].problem)
    return settings.default_model or next(named, None) or next(keyed, None)


def _entry(model_id: str, settings: ModelSettings) -> tuple[str, ModelEntry]:
    if model_id in settings.models:
        return model_id, settings.models[model_id]
    return next((item for item in settings.models.items() if fnmatchcase(model_id, item[0])), ("", ModelEntry()))


def _set_fields(overrides: Overrides) -> JsonObject:
    return overrides.model_dump(include=set(Overrides.model_fields), exclude_unset=True, exclude_none=True)
