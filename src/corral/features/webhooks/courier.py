"""Makes one attempt at a delivery."""

import asyncio
from functools import partial
from weakref import WeakValueDictionary

import corral
from corral.domain import clock
from corral.domain.errors import NotFound
from corral.features.webhooks import outbox, signing
from corral.features.webhooks.models import Attempt, Delivery, Endpoint, Payload
from corral.features.webhooks.signing import Keys
from corral.net import Denied, Network
from corral.store import Store, Tx, records
from corral.store.jobs import DueJob
from corral.vault import Sealer

TIMEOUT_SECONDS = 15
AT_ONCE_PER_ENDPOINT = 8


class Courier:
    def __init__(self, store: Store, sealer: Sealer, network: Network) -> None:
        self._store, self._sealer, self._network = store, sealer, network
        self._lanes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def deliver(self, job: DueJob) -> None:
        read, write = partial(self._store.read, job.workspace_id), partial(self._store.write, job.workspace_id)
        delivery = await read(lambda tx: records.get(tx, Delivery, job.key))
        if delivery.status != "pending" or len(delivery.attempts) != job.payload["tried"]:
            return
        async with self._lanes.setdefault(delivery.endpoint_id, asyncio.Semaphore(AT_ONCE_PER_ENDPOINT)):
            if not (target := await read(lambda tx: self._target(tx, delivery.endpoint_id))):
                await write(lambda tx: outbox.close(tx, delivery, "failed"))
                return
            url, keys = target
            attempt, fatal = await self._attempt(url, keys, delivery.event)
            await write(lambda tx: outbox.record(tx, delivery, url, attempt, fatal=fatal))

    def _target(self, tx: Tx, endpoint_id: str) -> tuple[str, Keys] | None:
        try:
            endpoint = records.get(tx, Endpoint, endpoint_id)
        except NotFound:
            return None
        return (endpoint.url, signing.keys(tx, self._sealer, endpoint_id)) if endpoint.status == "enabled" else None

    async def _attempt(self, url: str, keys: Keys, event: Payload) -> tuple[Attempt, bool]:
        """Also says whether the failure is one that disables the endpoint."""
        import httpx2

        began, body = partial(Attempt, at=clock.utcnow()), event.model_dump_json().encode()
        headers = {"content-type": "application/json", "user-agent": f"corral/{corral.__version__}"}
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._network.client(public_http=False, timeout=None, headers=headers) as client,
                client.stream("POST", url, content=body, headers=keys.headers(event.id, body)) as reply,
            ):
                code = reply.status_code  # The body is never read.
        except Denied as error:
            return began(error=error.message), True
        except TimeoutError:
            return began(error=f"The endpoint did not answer within {TIMEOUT_SECONDS} seconds."), False
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return began(error=str(error)[:300] or type(error).__name__), False
        if 300 <= code < 400:
            return began(status_code=code, error="The endpoint redirects. Give the URL that it redirects to."), True
        return began(status_code=code, error=None if code < 300 else f"The endpoint answered {code}."), False
