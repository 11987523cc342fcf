"""One provider, reached through its vendor's SDK.

The SDK brings auth, endpoints, transport and errors. Bodies go in as bytes and frames come out raw, since its
conversions cost more than the rest of a step. Making a connection imports the SDK, so do that off the event loop.
"""

import asyncio
import json
import ssl
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING

import httpx2

from corral.domain.json import JsonObject, dumps
from corral.models.catalog import catalog
from corral.models.exchange import ModelError
from corral.models.failures import StreamError, classify, presentable
from corral.models.protocols import Post, Reader
from corral.models.providers import Provider

if TYPE_CHECKING:
    from anthropic import APIStatusError as AnthropicStatusError
    from anthropic import AsyncAnthropic
    from openai import APIStatusError as OpenAIStatusError
    from openai import AsyncOpenAI

    Sdk = AsyncAnthropic | AsyncOpenAI

REQUESTS_PER_CLIENT = 16

_TIMEOUT = httpx2.Timeout(None, connect=15)  # After connecting, the watchdog is in charge.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=REQUESTS_PER_CLIENT)
_LARGEST_FRAME = 32 << 20
_LINGER_SECONDS = 5


class Connection:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        # Plain HTTP on loopback needs no certificates, which are slow to load. An empty context trusts nobody.
        plain = provider.is_loopback and provider.base_url.startswith("http://")
        self._trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx2.create_ssl_context()
        self._kind: type[Sdk]
        self._status_error: type[AnthropicStatusError | OpenAIStatusError]
        self._sdk_error: type[Exception]
        if provider.protocol == "anthropic":
            import anthropic

            self._kind = anthropic.AsyncAnthropic
            self._status_error, self._sdk_error = anthropic.APIStatusError, anthropic.AnthropicError
        else:
            import openai

            self._kind = openai.AsyncOpenAI
            self._status_error, self._sdk_error = openai.APIStatusError, openai.OpenAIError
        self._requests = {self._new_client(): 0}
        """Each client, and how many requests it has under way."""

    async def stream(self, post: Post, reader: Reader, silence_seconds: float) -> None:
        """Feeds `reader` a whole reply, or raises ModelError."""
        try:
            with self._failures(silence_seconds), self._client() as sdk:
                await self._pump(sdk, post, reader, silence_seconds)
        except ModelError:
            if not reader.done:
                raise
        if not reader.done:
            raise self._broken("ended its stream before the reply was complete")

    async def call(self, path: str, body: JsonObject | None = None, *, seconds: float = 30) -> JsonObject:
        """A plain GET, or with a body a POST."""
        with self._failures(seconds), self._client() as sdk:
            async with asyncio.timeout(seconds):
                if body is None:
                    response = await sdk.get(path, cast_to=httpx2.Response)
                else:
                    response = await sdk.post(path, cast_to=httpx2.Response, body=body)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise self._not_an_api("a JSON object") from None

    async def aclose(self) -> None:
        for sdk in list(self._requests):
            await sdk.close()

    def _new_client(self) -> "Sdk":
        provider = self.provider
        # A proxy from the environment cannot reach this machine's loopback.
        http = httpx2.AsyncClient(limits=_LIMITS, verify=self._trust, trust_env=not provider.is_loopback)
        # Given no key, an SDK would look for the vendor's own and send it to this address.
        key = provider.key or "none"
        sdk = self._kind(api_key=key, base_url=provider.base_url, max_retries=0, timeout=_TIMEOUT, http_client=http)
        if provider.name not in catalog().vendors and not provider.is_vendor:
            # The SDKs add the headers in ANTHROPIC_CUSTOM_HEADERS or OPENAI_CUSTOM_HEADERS, which often hold a key.
            sdk._custom_headers = {}
        return sdk

    @contextmanager
    def _client(self) -> Iterator["Sdk"]:
        """A client looks at all of its connections for each request, so many small ones are faster than one."""
        with_room = (sdk for sdk, count in self._requests.items() if count < REQUESTS_PER_CLIENT)
        sdk = next(with_room, None) or self._new_client()
        self._requests[sdk] = self._requests.get(sdk, 0) + 1
        try:
            yield sdk
        finally:
            self._requests[sdk] -= 1

    async def _pump(self, sdk: "Sdk", post: Post, reader: Reader, silence_seconds: float) -> None:
        now = asyncio.get_running_loop().time
        async with asyncio.timeout(silence_seconds) as watchdog:
            response = await self._open(sdk, post)
            async with aclosing(response):
                if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                    raise self._not_an_api("an event stream")
                # Reading on to the end of the body keeps the connection for the next step.
                async for event in httpx2.EventSource(response, _LARGEST_FRAME):
                    self._feed(reader, event.data)
                    watchdog.reschedule(
                        now() + (min(silence_seconds, _LINGER_SECONDS) if reader.done else silence_seconds)
                    )

    async def _open(self, sdk: "Sdk", post: Post) -> httpx2.Response:
        content = dumps(post.body)

        async def send() -> httpx2.Response:
            return await sdk.post(
                post.path, cast_to=httpx2.Response, content=content, options={"headers": post.headers}, stream=True
            )

        try:
            return await send()
        except self._sdk_error as error:
            # A server can close a kept connection just as it is used again. llama.cpp does after every stream.
            if not isinstance(error.__cause__, httpx2.RemoteProtocolError | httpx2.ReadError | httpx2.WriteError):
                raise
        return await send()

    def _feed(self, reader: Reader, data: str) -> None:
        if not data or data == "[DONE]":
            return
        try:
            reader.read(json.loads(data))  # Unlike orjson, this takes half of a surrogate pair.
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise self._broken(f"sent a frame that cannot be read ({type(error).__name__})") from error

    @contextmanager
    def _failures(self, seconds: float) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise self._broken(f"sent nothing for {seconds:g} seconds") from None
        except StreamError as error:
            raise classify(self.provider, error.body, None, {}) from None
        except self._status_error as error:
            raise classify(self.provider, error.body, error.status_code, error.response.headers) from None
        except (self._sdk_error, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            reason = presentable(str(cause) or type(cause).__name__, self.provider)
            raise self._broken(f"at {self.provider.base_url} could not be reached, or hung up: {reason}") from None

    def _broken(self, what: str) -> ModelError:
        return ModelError(f"The provider {self.provider.name} {what.rstrip('.')}.", retryable=True)

    def _not_an_api(self, expected: str) -> ModelError:
        name, url = self.provider.name, self.provider.base_url
        return ModelError(
            f"The provider {name} did not answer with {expected}. Is {url} its API's base URL?", "rejected"
        )
