"""Plays a thread under any policy and profile, and scores what was in view and what it cost. No I/O, no model."""

from corral.replay.player import Player
from corral.replay.recorded import Score, replay

__all__ = ["Player", "Score", "replay"]
