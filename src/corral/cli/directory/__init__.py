"""`-C DIR`: a copy of a directory goes into a session, later edits follow it, and the agent's changes come back."""

from corral.cli.directory.applying import Applied, apply
from corral.cli.directory.changes import Diff, diff
from corral.cli.directory.listing import check, files
from corral.cli.directory.sending import bring_in, send

__all__ = ["Applied", "Diff", "apply", "bring_in", "check", "diff", "files", "send"]
