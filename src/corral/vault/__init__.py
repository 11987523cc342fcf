"""Keeps secrets unreadable at rest."""

from corral.vault.sealing import Sealer

__all__ = ["Sealer"]
