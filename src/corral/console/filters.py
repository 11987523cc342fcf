"""How the templates write amounts, times and names."""

import json
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

_AGES = (("d", 86_400), ("h", 3600), ("min", 60))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {rest} s"


def cents(money: dict[str, str]) -> str:
    return f"${int(money['amount']) / 100:,.2f}"


def brief(number: float) -> str:
    for suffix, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def age(stamp: str) -> Markup:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()
    amount = next((f"{int(abs(seconds) // size)} {unit}" for unit, size in _AGES if abs(seconds) >= size), None)
    words = (f"{amount} ago" if amount else "just now") if seconds > -1 else f"in {amount or 'a moment'}"
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(stamp, words)


def moment(stamp: str, form: str = "full") -> Markup:
    """In UTC, until the page's script has put it in the reader's zone."""
    words = f"{datetime.fromisoformat(stamp).astimezone(UTC):{'%H:%M:%S' if form == 'time' else '%Y-%m-%d %H:%M UTC'}}"
    return Markup('<time datetime="{}" data-form="{}">{}</time>').format(stamp, form, words)


def until(start: str, end: str) -> float:
    return max(0, (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds())


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def words(name: str) -> str:
    """As in "needs_revision" to "Needs revision"."""
    return name.replace("_", " ").capitalize()


def ticked(message: str) -> Markup:
    """Our own messages put commands between backticks."""
    parts = message.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))
