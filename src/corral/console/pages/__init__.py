"""The pages that need a sign-in. Where two routes match, the earlier wins."""

from corral.console.pages import (
    agents,
    branches,
    context,
    dreams,
    environments,
    files,
    keys,
    memory,
    orders,
    schedules,
    sessions,
    sign_in,
    skills,
    timeline,
    usage,
    vaults,
    webhooks,
)

_OF_SESSIONS = (sessions, timeline, context, branches, files)
_OF_RESOURCES = (agents, environments, vaults, memory, skills, schedules, webhooks, orders, dreams, keys, usage)

ALL = [route for module in (sign_in, *_OF_SESSIONS, *_OF_RESOURCES) for route in module.pages]
