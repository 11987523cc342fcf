"""The stateless loop that runs a thread: fold the log, decide, act, append."""

from corral.brain.parts import Parts
from corral.brain.waking import Brains

__all__ = ["Brains", "Parts"]
