"""Making, changing and deleting environments."""

import re

from corral.domain import clock
from corral.domain.errors import Conflict, Invalid, Unsupported
from corral.domain.ids import new_id
from corral.domain.resources.common import patched
from corral.domain.resources.environments import (
    CloudConfig,
    Environment,
    EnvironmentCreate,
    EnvironmentDeleted,
    EnvironmentUpdate,
    Limited,
)
from corral.store import Tx, records, sessions

_MOST_PACKAGES = 200
# Each package manager has the last word on its names. These keep out options, paths and apt's patterns.
_PACKAGE_FORMS = {
    "apt": (r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:[a-z0-9-]+)?([=/][A-Za-z0-9.+:~*-]+)?", "jq or jq=1.6-2"),
    "cargo": (r"\w[\w-]*(@\S+)?", "ripgrep or ripgrep@14.1.0"),
    "gem": (r"\w[\w.-]*(:.+)?", "rake or rake:13.2.1"),
    "go": (r"\w[\w.~/-]*(@[\w.+/-]+)?", "example.com/tool or example.com/tool@v1.2.0"),
    "npm": (r"[@\w].*", "lodash or @types/node@22"),
    "pip": (r"[A-Za-z0-9].*", "pandas or pandas==2.2.0"),
}


def create(tx: Tx, params: EnvironmentCreate) -> Environment:
    now = clock.utcnow()
    environment = Environment(
        id=new_id("env"),
        name=params.name,
        description=params.description,
        config=params.config or CloudConfig(),
        metadata=params.metadata,
        created_at=now,
        updated_at=now,
    )
    return _save(tx, environment, params.scope)


def update(tx: Tx, environment_id: str, params: EnvironmentUpdate) -> Environment:
    old = records.lock(tx, Environment, environment_id)
    if old.archived_at:
        raise Invalid(f"Environment {old.id} is archived, so it cannot be changed.", code="environment_archived")
    if params.config and params.config.type != old.config.type:
        raise Invalid("config.type: an environment's type cannot change", code="invalid_config_type_change")
    changes = {
        "name": params.name or old.name,
        "description": params.description if "description" in params.model_fields_set else old.description,
        "config": _merged(old.sandbox, params.config) if isinstance(params.config, CloudConfig) else old.config,
        "metadata": patched(old.metadata, {key: value or None for key, value in (params.metadata or {}).items()}),
        "updated_at": clock.utcnow(),
    }
    return _save(tx, old.model_copy(update=changes), params.scope)


def delete(tx: Tx, environment_id: str) -> EnvironmentDeleted:
    environment = records.lock(tx, Environment, environment_id)
    if session_id := sessions.any_active_in(tx, environment_id):
        raise Conflict(f"Environment {environment_id} is in use. Archive or delete its sessions, such as {session_id}.")
    records.remove(tx, environment)
    return EnvironmentDeleted(id=environment_id, environment_id=environment_id)


def _merged(old: CloudConfig, new: CloudConfig) -> CloudConfig:
    changes = {name: getattr(new, name) for name in new.model_fields_set}
    if isinstance(old.networking, Limited) and isinstance(given := changes.get("networking"), Limited):
        changes["networking"] = old.networking.model_copy(update=given.model_dump(exclude_unset=True))
    return old.model_copy(update=changes)


def _save(tx: Tx, environment: Environment, scope: str | None) -> Environment:
    if scope == "account":
        raise Unsupported("the account scope")
    _check_packages(environment.sandbox)
    return records.put(tx, environment)


def _check_packages(config: CloudConfig) -> None:
    declared = config.packages.declared()
    for manager, names in declared.items():
        if len(names) > _MOST_PACKAGES:
            raise Invalid(f"config.packages.{manager}: at most {_MOST_PACKAGES} packages")
        form, example = _PACKAGE_FORMS[manager]
        for place, name in enumerate(names):
            if not (re.fullmatch(form, name) and name.isprintable()):
                raise Invalid(f"config.packages.{manager}.{place}: must be one package, such as {example}")
    if declared and isinstance(config.networking, Limited) and not config.networking.allow_package_managers:
        raise Invalid("config.packages: with limited networking, packages need allow_package_managers to be true")
