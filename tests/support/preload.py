"""Done once, in the process that test servers are forked from, so that none of them has to do it again."""

import gc
from importlib import import_module

from corral.domain import wire
from corral.sandbox import bundle

for name in (
    *("tests.support.server", "corral.store.postgres", "corral.models.connection", "corral.egress.authority"),
    *("corral.net.client", "corral.features.mcp.connection", "openai", "alembic.command", "httpcore2", "truststore"),
    *("uvicorn.protocols.http.httptools_impl", "cryptography.hazmat.primitives.serialization.pkcs12"),
):
    import_module(name)
for model in list(wire.descendants()):
    model.model_rebuild()
bundle.archive()
gc.freeze()
