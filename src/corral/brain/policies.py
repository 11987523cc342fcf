"""Finds a context policy by name: one of ours, or one that an installed package offers."""

import asyncio
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from corral.context.policies import BUILT_IN, Policy
from corral.domain.errors import Invalid

GROUP = "corral.context_policies"


def check_policy(name: str) -> None:
    if name not in BUILT_IN and name not in _installed():
        raise Invalid(
            f"There is no context policy {name!r}. The policies are: {', '.join([*BUILT_IN, *_installed()])}."
        )


async def policy_named(name: str) -> Policy | None:
    return BUILT_IN[name] if name in BUILT_IN else await asyncio.to_thread(_load, name)


def _load(name: str) -> Policy:
    check_policy(name)
    policy: Policy = _installed()[name].load()
    return policy


@cache
def _installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=GROUP)}
