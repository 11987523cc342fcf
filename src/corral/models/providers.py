"""The providers that the settings and the environment give, and where each one is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from corral.domain.errors import Misconfigured
from corral.models.catalog import Vendor, catalog
from corral.models.settings import ModelSettings, ProtocolName, ProviderEntry, checked_url

_OLLAMA_PORT = 11434


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    protocol: ProtocolName
    base_url: str
    key: str = field(default="", repr=False)
    problem: str | None = None
    """Why it cannot be used. That stops its own models, and not the server."""

    @property
    def is_vendor(self) -> bool:
        return any(self.base_url == vendor.base_url for vendor in catalog().vendors.values())

    @property
    def is_loopback(self) -> bool:
        return _is_this_machine(urlsplit(self.base_url).hostname or "")


def find_providers(
    settings: ModelSettings, environ: Mapping[str, str], own_address: tuple[str, int] | None
) -> dict[str, Provider]:
    found = {name: _from_environment(name, vendor, environ) for name, vendor in catalog().vendors.items()}
    found["ollama"] = _ollama(environ)
    found |= {name: _configured(name, entry, environ) for name, entry in settings.providers.items()}
    for name, provider in found.items():
        if own_address is None or provider.problem or not _points_at(provider.base_url, *own_address):
            continue
        source = f"providers.{name}.base_url" if name in settings.providers else _variable(name)
        problem = f"{source} is the address of this Corral server. It must be a model provider's."
        # People export ANTHROPIC_BASE_URL to drive Corral. That is harmless if they get their models elsewhere.
        others = any(not other.problem for key, other in found.items() if key not in (name, "ollama"))
        if name in settings.providers or not (others or settings.default_model or settings.models):
            raise Misconfigured(problem)
        found[name] = replace(provider, problem=problem)
    return found


def _variable(name: str) -> str:
    return "OLLAMA_HOST" if name == "ollama" else catalog().vendors[name].base_url_env


def _configured(name: str, entry: ProviderEntry, environ: Mapping[str, str]) -> Provider:
    if name == "ollama" and entry.base_url is None:
        return _with_key(_ollama(environ), entry.api_key_env, environ)
    vendor = catalog().vendors["anthropic" if entry.protocol == "anthropic" else "openai"]
    # The vendor's own key goes to another address only when the operator names it.
    variable = entry.api_key_env or (None if entry.base_url else vendor.api_key_env)
    return _with_key(Provider(name, entry.protocol, entry.base_url or vendor.base_url), variable, environ)


def _from_environment(name: str, vendor: Vendor, environ: Mapping[str, str]) -> Provider:
    provider = _at(Provider(name, vendor.protocol, vendor.base_url), environ.get(vendor.base_url_env, "").strip())
    if provider.problem:
        return provider
    if provider.is_vendor:
        return _with_key(provider, vendor.api_key_env, environ)
    if provider.protocol == "openai-responses":  # Compatible servers all have chat, and few have Responses.
        provider = replace(provider, protocol="openai")
    return _with_key(provider, vendor.api_key_env if environ.get(vendor.api_key_env) else None, environ)


def _ollama(environ: Mapping[str, str]) -> Provider:
    host = environ.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        has_port = ":" in host.rpartition("]")[2]
        host = f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}{'' if has_port else f':{_OLLAMA_PORT}'}"
    return _at(Provider("ollama", "openai", ""), f"{host}/v1")


def _at(provider: Provider, url: str) -> Provider:
    try:
        return replace(provider, base_url=checked_url(url)) if url else provider
    except ValueError as error:
        return replace(provider, problem=f"{_variable(provider.name)}: {error}.")


def _with_key(provider: Provider, variable: str | None, environ: Mapping[str, str]) -> Provider:
    if variable is None:
        return provider
    if not (key := environ.get(variable, "").strip()):
        return replace(provider, problem=f"{variable} is not set in the server's environment.")
    if not (key.isascii() and key.isprintable()):
        return replace(provider, problem=f"{variable} holds characters that a key cannot have.")
    return replace(provider, key=key)


def _points_at(url: str, host: str, port: int) -> bool:
    parts = urlsplit(url)
    if (parts.port or (443 if parts.scheme == "https" else 80)) != port:
        return False
    return parts.hostname == host.lower() or (_is_this_machine(parts.hostname or "") and _is_this_machine(host))


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
