"""Names the reason why a session could not be started, in the API's terms."""

from collections.abc import Iterator

from corral.domain.errors import CorralError, NotFound
from corral.domain.resources.session_resources import FileParams, MemoryStoreParams
from corral.features.deployments.models import DeploymentCreate, LastingErrorType, RunError
from corral.operations import files
from corral.store import Tx, records

_TYPES: dict[tuple[str, str], LastingErrorType] = {
    ("agent", "archived"): "agent_archived_error",
    ("environment", "archived"): "environment_archived_error",
    ("environment", "missing"): "environment_not_found_error",
    ("vault", "archived"): "vault_archived_error",
    ("vault", "missing"): "vault_not_found_error",
    ("memory_store", "archived"): "memory_store_archived_error",
    ("memory_store", "missing"): "session_resource_not_found_error",
}


def diagnose(tx: Tx, plan: DeploymentCreate, refusal: CorralError) -> RunError:
    for kind, key in _references(plan):
        if lasting := _TYPES.get((kind, state := records.state(tx, kind, key))):
            fate = "is archived" if state == "archived" else "no longer exists"
            return RunError(type=lasting, message=f"The {kind.replace('_', ' ')} {key} {fate}.")
    try:
        for resource in plan.resources:
            if isinstance(resource, FileParams):
                files.readable(tx, resource.file_id)
    except NotFound as error:
        return RunError(type="file_not_found_error", message=error.message)
    if isinstance(refusal, NotFound):
        of_skill = refusal.code == "skill_not_found"
        return RunError(
            type="skill_not_found_error" if of_skill else "session_resource_not_found_error", message=refusal.message
        )
    return RunError(type="session_creation_rejected_error", message=refusal.message)


def _references(plan: DeploymentCreate) -> Iterator[tuple[str, str]]:
    yield "agent", plan.agent.id
    yield "environment", plan.environment_id
    yield from (("vault", vault_id) for vault_id in plan.vault_ids)
    yield from (("memory_store", r.memory_store_id) for r in plan.resources if isinstance(r, MemoryStoreParams))
