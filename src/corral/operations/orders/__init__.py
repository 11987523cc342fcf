"""Work orders, as far as the core and several features need them. The gate that verifies one is a feature."""

from corral.operations.orders.fold import STOPS, Progress, progress
from corral.operations.orders.starting import erase, spent, start

__all__ = ["STOPS", "Progress", "erase", "progress", "spent", "start"]
