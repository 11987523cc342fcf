"""Done once, in the process that test servers are forked from, so that none of them has to do it again."""

import gc
from importlib import import_module

from corral.domain.wire import Wire
from corral.sandbox import bundle

for name in (
    *("tests.support.server", "corral.store.postgres", "corral.models.connection", "corral.egress.authority"),
    *("corral.net.client", "corral.features.mcp.connection", "openai", "httpcore2", "truststore"),
    *("uvicorn.protocols.http.httptools_impl", "cryptography.hazmat.primitives.serialization.pkcs12"),
):
    import_module(name)
models = [Wire]
for model in models:
    models += model.__subclasses__()
    model.model_rebuild()
bundle.archive()
gc.freeze()
