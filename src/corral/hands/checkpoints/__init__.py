"""Saving a session's files after each step, and bringing them back."""

from corral.hands.checkpoints.keeper import Keeper
from corral.hands.checkpoints.noise import changed_files, changed_work, is_noise
from corral.hands.checkpoints.service import Checkpoints

__all__ = ["Checkpoints", "Keeper", "changed_files", "changed_work", "is_noise"]
