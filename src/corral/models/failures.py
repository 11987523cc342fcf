"""Sorts providers' errors into the kinds that a brain acts on."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from corral.domain.json import clean
from corral.models.exchange import ErrorKind, ModelError
from corral.models.providers import Provider

_MOST_CHARACTERS = 600
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context[_ ](length|size|window|limit)|request_too_large|maximum (prompt|model) length"
    r"|exceeds the maximum number of tokens"
)
_OVER_A_MINUTES_TOKENS = "tokens must be reduced"  # OpenAI says so with a 429, though no wait would help.
_BILLING = re.compile(r"billing_|insufficient_quota|credit balance|(spend|usage)[_ ]limit")
# An error inside a stream has no status of its own. Its type or code stands for one.
_STATUSES = {
    re.compile("overloaded"): 529,
    re.compile("rate_limit"): 429,
    re.compile("server_error|api_error"): 500,
    re.compile("invalid|authentication|permission|not_found|policy|image|mismatch"): 400,
}


class StreamError(Exception):
    """An error that arrived as a frame."""

    def __init__(self, body: object) -> None:
        self.body = body


def classify(provider: Provider, body: object, status: int | None, headers: Mapping[str, str]) -> ModelError:
    error = body.get("error") or body if isinstance(body, dict) else body
    details = error if isinstance(error, dict) else {"message": error}
    said = str(details.get("message") or details.get("detail") or "no reason was given")
    labels = f"{details.get('code')} {details.get('type')}".lower()
    source = f"answered {status}" if status else "failed in mid-reply"
    kind = _kind(status or _implied_status(str(details.get("code")), labels), f"{labels} {said.lower()}")
    advice = headers.get("x-should-retry")
    retryable = advice == "true" or (advice != "false" and kind in ("overloaded", "rate_limited", "failed"))
    message = f"The provider {provider.name} {source}: {presentable(said, provider)}"
    return ModelError(message, kind, retryable=retryable, retry_after=_retry_after(headers))


def presentable(text: str, provider: Provider) -> str:
    """Providers and proxies echo keys in their errors, and send whole web pages."""
    text = text.replace(provider.key, "[key]") if provider.key else text
    return str(clean(" ".join(text.split())[:_MOST_CHARACTERS]))


def _implied_status(code: str, labels: str) -> int:
    if re.fullmatch("[45][0-9][0-9]", code):  # Gateways give a status here, as a number or as text.
        return int(code)
    return next((status for pattern, status in _STATUSES.items() if pattern.search(labels)), 500)


def _kind(status: int, words: str) -> ErrorKind:
    if status == 402 or _BILLING.search(words):
        return "billing"
    if status == 429:
        return "too_long" if _OVER_A_MINUTES_TOKENS in words else "rate_limited"
    if status == 413 or _TOO_LONG.search(words):
        return "too_long"
    if status in (503, 529):
        return "overloaded"
    return "failed" if status in (408, 409) or (status >= 500 and status != 501) else "rejected"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds(),
    )
    for read in readings:
        with suppress(KeyError, ValueError, TypeError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0)
    return None
