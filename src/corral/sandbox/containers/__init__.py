"""The back end for Docker and Podman. aiodocker is slow to import, so only `engine` does, on first use."""

from corral.sandbox.containers.backend import Containers, is_container

__all__ = ["Containers", "is_container"]
