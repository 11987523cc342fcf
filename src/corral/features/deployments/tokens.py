"""The tokens of a deployment's repositories: one sealed secret, which holds each by its resource's position."""

from collections.abc import Sequence

from pydantic import SecretStr

from corral.domain import json
from corral.domain.resources.session_resources import RepositoryParams, ResourceParams
from corral.store import Tx, secrets
from corral.vault import Sealer


def take_out(tx: Tx, sealer: Sealer, deployment_id: str, resources: Sequence[ResourceParams]) -> list[ResourceParams]:
    """Seals their tokens in place of any earlier ones, and returns the resources without."""
    bare, tokens = list(resources), {}
    for index, resource in enumerate(resources):
        if isinstance(resource, RepositoryParams) and resource.authorization_token:
            tokens[str(index)] = resource.authorization_token.get_secret_value()
            bare[index] = resource.model_copy(update={"authorization_token": None})
    if tokens:
        sealer.keep(tx, deployment_id, json.dumps(tokens))
    else:
        secrets.erase(tx, deployment_id)
    return bare


def put_back(tx: Tx, sealer: Sealer, deployment_id: str, resources: Sequence[ResourceParams]) -> list[ResourceParams]:
    whole = list(resources)
    if resources and (kept := sealer.recall(tx, deployment_id)):
        for index, token in json.loads(kept).items():
            whole[int(index)] = whole[int(index)].model_copy(update={"authorization_token": SecretStr(token)})
    return whole
