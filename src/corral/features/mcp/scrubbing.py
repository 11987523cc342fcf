"""The secrets that must not come back from a server."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from corral.egress import Scrubber


class Secrets:
    """It only grows: a server may repeat a token that the vault has since replaced."""

    def __init__(self, in_vaults: Callable[[], Awaitable[Iterable[str]]]) -> None:
        self._in_vaults = in_vaults
        self._values: set[str] = set()
        self._scrubber = Scrubber(())

    def add(self, *values: str) -> None:
        if not self._values.issuperset(values):
            self._values.update(values)
            self._scrubber = Scrubber(self._values)

    async def update(self) -> None:
        self.add(*await self._in_vaults())

    def appear_in(self, data: bytes) -> bool:
        return bool(self._scrubber.spans(data))

    def scrub(self, text: str) -> str:
        return self._scrubber.text(text) if self._scrubber else text

    def scrub_json(self, value: Any) -> Any:
        match value:
            case str():
                return self.scrub(value)
            case dict():
                return {self.scrub(key): self.scrub_json(item) for key, item in value.items()}
            case list():
                return [self.scrub_json(item) for item in value]
        return value


def shorten(text: str, most: int) -> str:
    """Scrub first: half of a secret is not recognised."""
    if len(text) <= most:
        return text
    tail = most // 4
    return f"{text[: most - tail]}\n[{len(text) - most:,} characters left out]\n{text[len(text) - tail :]}"
