"""Starting an order, and watching it."""

import time

from corral.cli import output
from corral.cli.client import Refused, blaming
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.orders import ORDERS, trust
from corral.cli.orders.file import OrderFile
from corral.cli.resources import network
from corral.cli.sessions import WITH_EXTENSIONS, Session
from corral.cli.watching.outcome import Outcome
from corral.cli.watching.watch import Watch
from corral.domain.json import JsonObject

_POLL_SECONDS = 0.02


def checked(file: OrderFile, flags: Launch, *, trusted: bool) -> Launch:
    """The flags with what the order adds, once the person has granted it."""
    require_files(file, flags)
    trust.require(file, flags, granted=trusted)
    return file.launch(flags)


def require_files(file: OrderFile, flags: Launch) -> None:
    order = file.order
    if flags.directory is None and not (flags.continues or order.setup or flags.files):
        if order.sources:
            raise Usage(f"{file.path} has sources, but the agent would have no files. Add `-C .` for this directory.")
        if order.protect:
            output.note("The agent starts with no files. `-C .` gives it a copy of this directory.")


def start(file: OrderFile, flags: Launch, *, dry_run: bool = False) -> Session:
    fields: JsonObject = file.order.model_dump(mode="json") | {"dry_run": dry_run}
    if flags.budget is not None:  # The session gets that one.
        fields["limits"]["usd"] = None
    session = flags.session(file.order.objective, may_wait=False)
    with blaming(file.path):
        try:
            post(session, fields)
        except Refused:
            if not flags.continues:
                discard(session)
            raise
    return session.refreshed()


def post(session: Session, fields: JsonObject) -> JsonObject:
    return session.client.post(ORDERS, fields | {"session_id": session.id})


def discard(session: Session) -> None:
    session.stop()
    network.delete_with_environment(session)


def watch(session: Session) -> Outcome:
    """A watch starts from the last message, so the order's own has to have left the inbox."""
    newest = WITH_EXTENSIONS | {"types[]": "user.message", "order": "desc", "limit": 1}
    while not session.client.get(f"{session.path}/events", newest)["data"][0].get("processed_at"):
        time.sleep(_POLL_SECONDS)
    return Watch(session).attach()
