"""Holds our wire models and routes against those of the pinned SDK, which is the specification."""

import types
import typing

import pydantic
import pytest
from anthropic.types import beta
from typing_extensions import get_type_hints, is_typeddict

from corral.domain.events import KINDS
from corral.domain.resources import (
    agents,
    environments,
    files,
    memories,
    session_params,
    session_resources,
    sessions,
    vault_params,
    vaults,
)

NOT_BUILT_EVENTS = ("workflow_run.", "event_")
NOT_BUILT_TAGS = {"redacted"}
TRANSPORT = {"betas", "workspace_id"}


def leaves(annotation):
    """The classes and literal values that an annotation allows, at any depth of unions and lists."""
    annotation = getattr(annotation, "__value__", annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return set(arguments)
    if origin is typing.Annotated:
        return leaves(arguments[0])
    if origin is dict:
        return {dict}
    return set().union(*map(leaves, arguments)) if origin or isinstance(annotation, types.UnionType) else {annotation}


def fields(model):
    if is_typeddict(model):
        return {name: hint for name, hint in get_type_hints(model).items() if name not in TRANSPORT}
    model.model_rebuild()
    return {name: field.annotation for name, field in model.model_fields.items() if not field.exclude}


def is_model(leaf):
    return isinstance(leaf, type) and (is_typeddict(leaf) or issubclass(leaf, pydantic.BaseModel))


def tags(model):
    return leaves(fields(model).get("type")) - {None, types.NoneType}


def gaps(theirs, ours, path):
    """What the SDK's type has and ours lacks."""
    for name, hint in fields(theirs).items():
        if name not in fields(ours):
            yield f"{path}.{name}"
            continue
        wanted, have = leaves(hint), leaves(fields(ours)[name])
        if have & {dict, str}:
            continue
        for leaf in wanted:
            if isinstance(leaf, str) and str not in wanted:
                if not any(leaf in (tags(each) if is_model(each) else {each}) for each in have):
                    yield f"{path}.{name}={leaf}"
            elif is_model(leaf) and not tags(leaf) & NOT_BUILT_TAGS:
                if match := next((each for each in have if is_model(each) and tags(leaf) <= tags(each)), None):
                    yield from gaps(leaf, match, f"{path}.{name}")
                else:
                    yield f"{path}.{name}<{', '.join(tags(leaf))}>"


@pytest.mark.parametrize(
    ("theirs", "ours", "known"),
    [
        (beta.AgentCreateParams, agents.AgentCreate, set()),
        (beta.AgentUpdateParams, agents.AgentUpdate, set()),
        (beta.BetaManagedAgentsAgent, agents.Agent, {".multiagent.workflows<enabled>"}),
        (beta.EnvironmentCreateParams, environments.EnvironmentCreate, set()),
        (beta.EnvironmentUpdateParams, environments.EnvironmentUpdate, set()),
        (beta.BetaEnvironment, environments.Environment, {".scope=account"}),
        (beta.SessionCreateParams, session_params.SessionCreate, set()),
        (beta.SessionUpdateParams, session_params.SessionUpdate, set()),
        (beta.BetaManagedAgentsSession, sessions.Session, {".agent.multiagent.workflows<enabled>"}),
        (beta.sessions.BetaManagedAgentsSessionThread, sessions.Thread, set()),
        (beta.VaultCreateParams, vault_params.VaultCreate, set()),
        (beta.VaultUpdateParams, vault_params.VaultUpdate, set()),
        (beta.BetaManagedAgentsVault, vaults.Vault, set()),
        (beta.vaults.CredentialCreateParams, vault_params.CredentialCreate, set()),
        (beta.vaults.CredentialUpdateParams, vault_params.CredentialUpdate, {".vault_id"}),
        (beta.vaults.BetaManagedAgentsCredential, vaults.Credential, set()),
        (beta.vaults.BetaManagedAgentsCredentialValidation, vaults.CredentialValidation, set()),
        (beta.sessions.EventSendParams, session_params.SendEvents, set()),
        (beta.sessions.ResourceAddParams, session_resources.FileParams, set()),
        (beta.sessions.ResourceUpdateParams, session_resources.TokenRotation, {".session_id"}),
        (beta.sessions.BetaManagedAgentsDeleteSessionResource, session_resources.ResourceDeleted, set()),
        (beta.MemoryStoreCreateParams, memories.MemoryStoreCreate, set()),
        (beta.MemoryStoreUpdateParams, memories.MemoryStoreUpdate, set()),
        (beta.BetaManagedAgentsMemoryStore, memories.MemoryStore, set()),
        (beta.memory_stores.MemoryCreateParams, memories.MemoryCreate, {".view"}),
        (beta.memory_stores.MemoryUpdateParams, memories.MemoryUpdate, {".view", ".memory_store_id"}),
        (beta.memory_stores.BetaManagedAgentsMemory, memories.Memory, set()),
        (beta.BetaFileMetadata, files.FileMetadata, set()),
        (beta.BetaDeletedFile, files.FileDeleted, set()),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_model_has_every_field_and_value_of_the_sdks(theirs, ours, known):
    assert set(gaps(theirs, ours, "")) == known
    assert fields(ours).keys() - fields(theirs).keys() <= {
        "corral",
        "context",
        "directory_id",
        "work_order_id",
        "hands",
    }


def test_events_have_the_sdks_names_and_fields():
    theirs = {tag: kind for kind in leaves(beta.sessions.BetaManagedAgentsStreamSessionEvents) for tag in tags(kind)}
    built = {name for name in theirs if not name.startswith(NOT_BUILT_EVENTS)}
    assert built == {name for name in KINDS if not name.startswith("corral.")}
    found = {gap for name in built for gap in gaps(theirs[name], KINDS[name], name) if ".error<" not in gap}
    assert found == {
        "span.model_request_end.model_usage.speed",
        "span.outcome_evaluation_end.usage.speed",
        "session.updated.agent.multiagent.workflows<enabled>",
        "user.define_outcome.rubric<file>",  # It is echoed as text.
    }
    assert not {field for name in built for field in fields(KINDS[name]).keys() - fields(theirs[name]).keys()}
