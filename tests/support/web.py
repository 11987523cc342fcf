"""Sessions that use the web tools on a `Site`."""

from corral.testing import Call
from tests.support.server import TOOLSET

CONFIG = """
[egress]
allow_private = ["127.0.0.1/32"]
hosts = { "site.test" = "127.0.0.1", "*.site.test" = "127.0.0.1", "other.test" = "127.0.0.1" }

[models.small]
provider = "scripted"
context_window = 8000
max_output_tokens = 500
short_prompt = true
"""


def fetch(url, **more):
    return Call("web_fetch", {"url": url, **more})


def search(query="anything"):
    return Call("web_search", {"query": query})


def browsing(corral, tool="web_fetch", *, tools=(), model="scripted", vault_ids=(), **config):
    hosts = ["127.0.0.1", "site.test", "*.site.test", "other.test"]
    environment = corral.environment(
        config={"type": "cloud", "networking": {"type": "limited", "allowed_hosts": hosts}}
    )
    agent = corral.agent(model, [TOOLSET | {"configs": [{"name": tool, **config}]}, *tools])
    return corral.session(agent, environment, vault_ids=list(vault_ids))
