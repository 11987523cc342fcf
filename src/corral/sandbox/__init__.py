"""Sandboxes: back ends that start them, the guest that runs inside, and the connection to it."""

from corral.sandbox.backend import Check
from corral.sandbox.probe import diagnose

__all__ = ["Check", "diagnose"]
