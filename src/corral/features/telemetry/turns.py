"""A line in the server's log for each stop and error of a session. What went wrong stays in the session's own log."""

import structlog

from corral.domain import json
from corral.features.telemetry.commits import Commit

logger = structlog.get_logger()


def log_stops(commit: Commit) -> None:
    for entry in commit.entries:
        if entry.type == "session.status_idle":
            reason = json.loads(entry.body)["stop_reason"]["type"]
            logger.info("session idle", session_id=commit.session_id, stop_reason=reason)
        elif entry.type == "session.error":
            kind = json.loads(entry.body)["error"]["type"]
            logger.warning("session error", session_id=commit.session_id, type=kind, event_id=entry.id)
