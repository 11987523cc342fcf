"""The HTTP API, as the commands use it. (The official SDK takes seconds to import.)"""

import ipaddress
import json
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import httpx2

from corral import __version__
from corral.cli.failure import Usage
from corral.domain.errors import CapReached, CorralError, Invalid
from corral.domain.json import JsonObject

_PATIENCE_SECONDS = 60  # Long enough for an operator's restart.
_TIMEOUT = httpx2.Timeout(90, connect=10)  # Streams have heartbeats, so this much silence means a dead connection.
_GATEWAY_ERRORS = (502, 504)


@dataclass(frozen=True)
class Address:
    url: str
    key: str = field(repr=False)


class Refused(CorralError):
    """The server answered with an error."""

    def __init__(self, response: httpx2.Response) -> None:
        self.http_status = response.status_code
        try:
            message = str(response.json()["error"]["message"])
        except (ValueError, LookupError, TypeError):
            message = f"{_origin(response.url)} answered {response.status_code} {response.reason_phrase}."
        super().__init__(message + (" Check CORRAL_API_KEY." if response.status_code == 401 else ""))


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """What the server finds invalid here is a mistake of the person's, in `source` if there is one."""
    try:
        yield
    except Refused as refusal:
        if refusal.http_status != Invalid.status:
            raise
        raise Usage(f"{source}: {refusal.message}" if source else refusal.message) from None


class Client:
    """Repeats a request whose connection fails, after `recover` has said where the server now is."""

    def __init__(self, address: Address, recover: Callable[[], Address] | None = None) -> None:
        self._address = address
        self._recover = recover
        # A mistyped URL should fail at once. A server that has answered, or that we run, is worth waiting for.
        self._patient = recover is not None
        url = httpx2.URL(address.url)
        is_local = _is_loopback(url.host)
        self._http = httpx2.Client(
            headers={"user-agent": f"corral/{__version__}", "content-type": "application/json"},
            timeout=_TIMEOUT,
            trust_env=not is_local,
            # Loading the authorities is a tenth of a command's start. A context without any trusts nobody.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_local and url.scheme == "http" else True,
        )

    @property
    def url(self) -> str:
        return self._address.url

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> JsonObject:
        return _body(self._send("GET", path, query=query))

    def post(self, path: str, body: JsonObject) -> JsonObject:
        once = {"idempotency-key": uuid.uuid4().hex}
        return _body(self._send("POST", path, content=json.dumps(body), headers=once))

    def upload(self, path: str, name: str, file: BinaryIO) -> JsonObject:
        """Streams the file, from its start on each attempt."""
        form = f"multipart/form-data; boundary={uuid.uuid4().hex}"
        headers = {"content-type": form, "idempotency-key": uuid.uuid4().hex}
        return _body(self._send("POST", path, files={"file": (name, file)}, headers=headers))

    def delete(self, path: str) -> JsonObject:
        return _body(self._send("DELETE", path))

    def each(self, path: str, query: Mapping[str, Any]) -> Iterator[JsonObject]:
        """The items of a list, fetching pages as they are needed."""
        while True:
            page = self.get(path, query)
            yield from page["data"]
            if not page.get("next_page"):
                return
            query = {**query, "page": page["next_page"]}

    def open(self, path: str, query: Mapping[str, Any], headers: Mapping[str, str]) -> httpx2.Response:
        """A response whose body is still to come. The caller closes it."""
        return self._send("GET", path, query=query, headers=headers, stream=True)

    def _send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        content: str | None = None,
        files: Mapping[str, tuple[str, BinaryIO]] | None = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
    ) -> httpx2.Response:
        give_up_at, pause = None, 0.05
        while True:
            signed = {"authorization": f"Bearer {self._address.key}", **(headers or {})}
            url = self._address.url + path
            request = self._http.build_request(method, url, params=query, content=content, files=files, headers=signed)
            try:
                response = self._http.send(request, stream=stream)
                if response.is_success:
                    self._patient = True
                    return response
                response.read()
                failure: CorralError = Refused(response)
                if response.status_code == CapReached.status:
                    raise CapReached(failure.message)
                if response.status_code == 429 and (seconds := response.headers.get("retry-after", "")).isdecimal():
                    time.sleep(min(int(seconds), _PATIENCE_SECONDS))
                    continue
                if response.status_code not in _GATEWAY_ERRORS:
                    raise failure
            except httpx2.TransportError as error:
                failure = CorralError(f"Cannot reach the server at {_origin(request.url)}: {error}")
            give_up_at = give_up_at or time.monotonic() + _PATIENCE_SECONDS
            if not self._patient or time.monotonic() > give_up_at:
                raise failure
            time.sleep(pause)
            pause = min(pause * 2, 2)
            if self._recover:
                self._address = self._recover()


def _body(response: httpx2.Response) -> JsonObject:
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    raise CorralError(f"{_origin(response.url)} does not answer like a Corral server. Check CORRAL_URL.")


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
