"""Saving a session's files after each step, and bringing them back."""

from corral.hands.checkpoints.keeper import Keeper
from corral.hands.checkpoints.service import Checkpoints, is_noise

__all__ = ["Checkpoints", "Keeper", "is_noise"]
