"""Bytes, addressed by their SHA-256 within a workspace."""

from corral.blobs.service import GRACE_SECONDS, Blobs
from corral.blobs.shelf import Stored

__all__ = ["GRACE_SECONDS", "Blobs", "Stored"]
