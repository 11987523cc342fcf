"""The pages that need a sign-in. Where two routes match, the earlier wins."""

from corral.console.pages import agents, context, environments, files, sessions, sign_in, timeline, vaults

_MODULES = (sign_in, sessions, timeline, context, files, agents, environments, vaults)

ALL = [route for module in _MODULES for route in module.pages]
