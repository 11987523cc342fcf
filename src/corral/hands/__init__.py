"""The sandbox tools, and the placing of each session's sandbox."""

from corral.hands.toolset import Hands

__all__ = ["Hands"]
