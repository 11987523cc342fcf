"""Sessions that are made before their first message, so that a wrong flag shows before anything is typed."""

from corral.cli import sessions
from corral.cli.resources import network
from corral.cli.sessions import Session


def entitle(session: Session, first_message: str) -> None:
    if not session.record["title"] and (title := sessions.title(first_message)):
        session.client.post(session.path, {"title": title})


def discard_if_unused(session: Session) -> bool:
    """It would otherwise be its directory's latest session, which `-c` continues."""
    if session.refreshed().is_running or any(event["type"] != "session.updated" for event in session.history(limit=20)):
        return False
    network.delete_with_environment(session)
    return True
