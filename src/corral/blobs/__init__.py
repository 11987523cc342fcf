"""Bytes, addressed by their SHA-256 within a workspace."""

from corral.blobs.folder import Blobs, Stored

__all__ = ["Blobs", "Stored"]
