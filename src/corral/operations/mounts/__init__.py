"""Puts a session's files and repositories into its sandbox, and tells the model where they are."""

from corral.operations.mounts.mount import ResourceMounts

__all__ = ["ResourceMounts"]
