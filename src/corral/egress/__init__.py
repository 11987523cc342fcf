"""The one way out of a sandbox."""

from corral.egress.grant import Credential, Grant, Secret
from corral.egress.scrubber import Scrubber

__all__ = ["Credential", "Grant", "Scrubber", "Secret"]
