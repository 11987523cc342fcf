"""Corral runs long-lived AI agents on your own machines.

Programs talk to it over HTTP. The Python surface is `__all__` and `corral.testing`; the rest is internal.
"""

from corral.domain.collection import ContextLoad, ContextPlan

__all__ = ["ContextLoad", "ContextPlan", "__version__"]

__version__ = "0.1.0"
