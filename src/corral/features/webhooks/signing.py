"""An endpoint's secrets, which are sealed under its id, and the headers that they make."""

import base64
import os

from pydantic import Field

from corral.domain import clock
from corral.domain.wire import Wire
from corral.store import Tx
from corral.vault import Sealer


class Keys(Wire):
    current: str = Field(repr=False)
    former: str | None = Field(None, repr=False)
    former_until: int = 0

    def headers(self, event_id: str, body: bytes) -> dict[str, str]:
        from standardwebhooks import Webhook

        now = clock.now()
        secrets = [self.current, *([self.former] if self.former and now < self.former_until else [])]
        signatures = (Webhook(secret).sign(event_id, clock.to_datetime(now), body.decode()) for secret in secrets)
        return {
            "webhook-id": event_id,
            "webhook-timestamp": str(now // clock.SECOND),
            "webhook-signature": " ".join(signatures),
        }


def keys(tx: Tx, sealer: Sealer, endpoint_id: str) -> Keys:
    return Keys.model_validate_json(sealer.recall(tx, endpoint_id) or b"")


def issue(tx: Tx, sealer: Sealer, endpoint_id: str, overlap_seconds: int = 0) -> str:
    new = Keys(
        current=f"whsec_{base64.b64encode(os.urandom(32)).decode()}",
        former=keys(tx, sealer, endpoint_id).current if overlap_seconds else None,
        former_until=clock.now() + overlap_seconds * clock.SECOND,
    )
    sealer.keep(tx, endpoint_id, new.model_dump_json().encode())
    return new.current
