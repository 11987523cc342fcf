"""Turns an exception into words that may go into the log."""

import structlog

from corral.domain.errors import CorralError
from corral.domain.scope import Scope

logger = structlog.get_logger()


def describe(error: Exception, scope: Scope) -> str:
    """Only our own errors are written to be read. Any other could hold a secret, so it goes to the operator."""
    if isinstance(error, CorralError):
        return error.message
    logger.error("unexpected error", session_id=scope.session_id, exc_info=error)
    return f"Corral ran into an internal error ({type(error).__name__}). The server's log has the details."
