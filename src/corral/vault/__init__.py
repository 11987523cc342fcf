"""Keeps secrets unreadable at rest, and hands them to the parts that send them."""

from corral.vault.sealing import Sealer
from corral.vault.vaults import RefreshFailed, Vaults

__all__ = ["RefreshFailed", "Sealer", "Vaults"]
