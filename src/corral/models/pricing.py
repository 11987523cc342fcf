"""List prices and windows from genai-prices, and what a request costs."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from corral.domain.json import JsonObject
from corral.domain.messages import Tokens
from corral.domain.profile import Price, Profile, Rates, Tier
from corral.domain.resources.agents import ModelConfig

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


def cost(profile: Profile, tokens: Tokens, config: ModelConfig | None = None) -> float | None:
    """In USD, or None when no price is known. With `config`, fast mode and regions are priced too."""
    price = (profile.fast_price if config and config.speed == "fast" else None) or profile.price
    if price is None:
        return None
    prompt = tokens.input + tokens.cache_read + tokens.cache_write
    reached = [tier for tier in price.tiers if prompt > tier.above]
    rates: Rates = max(reached, key=lambda tier: tier.above) if reached else price
    millionths = (
        tokens.input * rates.input
        + tokens.output * rates.output
        + tokens.cache_read * (rates.input if rates.cache_read is None else rates.cache_read)
        + tokens.cache_write * (rates.input if rates.cache_write is None else rates.cache_write)
    )
    factor = profile.regions.get(config.inference_geo, 1) if config and config.inference_geo else 1
    return millionths * factor / 1e6


def published(name: str, base_url: str) -> JsonObject:
    """Profile fields for a model, by its provider's address or else by its name. The first call is slow."""
    from genai_prices.data_snapshot import get_snapshot

    for url in (base_url, None):
        with suppress(LookupError):
            _, model = get_snapshot().find_provider_model(name, None, None, url)
            now = datetime.now(UTC)
            fields = {
                "context_window": model.context_window,
                "price": _price(model.get_prices(now)),
                "fast_price": _price(model.get_prices(now, {"speed": "fast", "service_tier": "priority"})),
            }
            return {field: value for field, value in fields.items() if value is not None}
    return {}


def _price(listed: "ModelPrice") -> Price | None:
    from genai_prices.types import TieredPrices

    amounts = {
        field: amount for field in Rates.model_fields if (amount := getattr(listed, f"{field}_mtok")) is not None
    }
    if not amounts.keys() >= {"input", "output"}:
        return None
    tiered = {field: amount for field, amount in amounts.items() if isinstance(amount, TieredPrices)}

    def rates(above: int) -> JsonObject:
        steps = {f: [a.base, *(tier.price for tier in a.tiers if tier.start <= above)] for f, a in tiered.items()}
        return {field: float(steps[field][-1] if field in steps else amount) for field, amount in amounts.items()}

    starts = sorted({tier.start for amount in tiered.values() for tier in amount.tiers} - {0})
    return Price(**rates(0), tiers=tuple(Tier(**rates(start), above=start) for start in starts))
