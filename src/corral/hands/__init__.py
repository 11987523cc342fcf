"""The sandbox tools, and the placing of each session's sandbox."""

from corral.hands.errands import Errand, Errands
from corral.hands.grants import GrantSource, Networking
from corral.hands.toolset import Hands

__all__ = ["Errand", "Errands", "GrantSource", "Hands", "Networking"]
