"""Webhooks: tells a workspace's endpoints what has happened, signed as Standard Webhooks says."""

from corral.api.core import Core
from corral.features import Feature
from corral.features.webhooks import endpoints, outbox
from corral.features.webhooks.courier import Courier
from corral.features.webhooks.routes import routes
from corral.ports import Job


def feature(core: Core) -> Feature:
    core.store.audiences.append(endpoints.any_wants)
    return Feature(
        routes=[routes],
        observers=[outbox.enqueue],
        jobs=[
            Job(outbox.DELIVER, Courier(core.store, core.sealer, core.network).deliver, appointment=True),
            Job(outbox.FORGET, lambda job: core.store.write(job.workspace_id, lambda tx: outbox.forget(tx, job.key))),
        ],
    )
