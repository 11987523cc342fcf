"""Puts secrets into a request. Only those bound to its origin, and placeholders only inside TLS."""

import base64
import binascii
import json
import re
from collections.abc import AsyncIterator, Callable, Iterable
from functools import lru_cache
from urllib.parse import quote_plus

from corral.domain.errors import Invalid
from corral.egress.grant import Credential, Grant, Secret
from corral.egress.origin import Origin
from corral.egress.peer import Headers, header, without

_BASIC = re.compile(rb"(basic +)([A-Za-z0-9+/=]+)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


class Swap:
    """Replaces placeholders in one pass, so that a value is never itself taken for one."""

    def __init__(self, secrets: Iterable[Secret], used: set[str], spell: Callable[[str], str] = str) -> None:
        self._secrets = {secret.placeholder.encode(): secret for secret in secrets}
        self._pattern = _any_of(frozenset(self._secrets))
        self._used, self._spell = used, spell

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def whole(self, data: bytes) -> bytes:
        return self._pattern.sub(self._value, data)

    async def stream(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        held = b""
        async for piece in pieces:
            data = held + piece
            cut = self._undecided_from(data)
            held = data[cut:]
            yield self.whole(data[:cut])
        yield self.whole(held)

    def _undecided_from(self, data: bytes) -> int:
        """Where an unfinished placeholder starts, or else the end."""
        longest, first_bytes = max(map(len, self._secrets)), _any_of(frozenset(one[:1] for one in self._secrets))
        finished = [match.end() for match in self._pattern.finditer(data, max(0, len(data) - 2 * longest))]
        for first in first_bytes.finditer(data, max(0, len(data) - longest + 1, *finished)):
            if any(placeholder.startswith(data[first.start() :]) for placeholder in self._secrets):
                return first.start()
        return len(data)

    def _value(self, match: re.Match[bytes]) -> bytes:
        secret = self._secrets[match[0]]
        self._used.add(secret.name)
        return self._spell(secret.value).encode()


class Injection:
    def __init__(self, grant: Grant, origin: Origin, method: bytes) -> None:
        self.used: set[str] = set()
        """The names of the secrets that have gone in so far."""
        self._secrets = [one for one in grant.secrets if origin.scheme == "https" and one.is_bound_to(origin.host)]
        reads = method in (b"GET", b"HEAD")
        self._credentials = [one for one in grant.credentials if one.origin == origin and (reads or not one.read_only)]
        # A value that was pasted with its line's end is meant without it.
        self._in_headers = Swap((secret for secret in self._secrets if secret.in_headers), self.used, str.strip)

    def headers(self, headers: Headers, target: bytes) -> Headers:
        authorization = header(headers, b"authorization")
        if self._in_headers:
            headers = [(name, self._swapped(name, value)) for name, value in headers]
        # A placeholder in Authorization says which secret the sandbox wants to use.
        chosen = header(headers, b"authorization") != authorization
        if not chosen and (credential := self._credential(target.partition(b"?")[0].decode("latin-1"))):
            self.used.add("Authorization")
            return [*without(headers, b"authorization"), (b"Authorization", credential.authorization.encode())]
        return headers

    def body(self, headers: Headers) -> Swap:
        """A value is escaped as the body's type needs. A compressed body is left alone."""
        kind = header(headers, b"content-type").lower()
        spell = _in_json if b"json" in kind else quote_plus if b"x-www-form-urlencoded" in kind else str
        plain = header(headers, b"content-encoding").lower() in (b"", b"identity")
        return Swap((secret for secret in self._secrets if secret.in_body and plain), self.used, spell)

    def _swapped(self, name: bytes, value: bytes) -> bytes:
        if name.lower() == b"authorization" and (basic := _BASIC.fullmatch(value)):
            try:
                pair = base64.b64decode(basic[2])
            except binascii.Error:
                pair = b""
            if (swapped := self._in_headers.whole(pair)) != pair:
                return basic[1] + base64.b64encode(swapped)
        if (swapped := self._in_headers.whole(value)) != value and _CONTROL.search(swapped):
            raise Invalid("A secret with a line break or a control character cannot be sent in a header")
        return swapped

    def _credential(self, path: str) -> Credential | None:
        covering = (credential for credential in self._credentials if credential.covers(path))
        return max(covering, key=lambda credential: len(credential.url), default=None)


@lru_cache(1024)
def _any_of(words: frozenset[bytes]) -> re.Pattern[bytes]:
    return re.compile(b"|".join(map(re.escape, sorted(words, key=len, reverse=True))) or b"(?!)")


def _in_json(value: str) -> str:
    return json.dumps(value)[1:-1]
