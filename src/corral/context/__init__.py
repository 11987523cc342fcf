"""Turns a thread's log into what its model sees. Nothing here does I/O or reads a clock.

`transcript` folds events into a `window` of `units`. `projection` turns that into a request or, when it has outgrown
its budget, asks one of the `policies` what to leave out.
"""

from corral.context.projection import View, project
from corral.context.transcript import Transcript

__all__ = ["Transcript", "View", "project"]
