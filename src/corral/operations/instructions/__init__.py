"""What a workspace has to say to an agent: its guides and its skills."""

from corral.operations.instructions.finding import Document, Survey
from corral.operations.instructions.reader import Instructions, takes_instructions

__all__ = ["Document", "Instructions", "Survey", "takes_instructions"]
