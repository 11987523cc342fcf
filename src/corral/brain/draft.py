"""A reply while it streams in."""

from corral.domain.blocks import TextBlock
from corral.domain.events.previews import ContentDelta, EventDelta, EventStart, Preview, Upcoming
from corral.domain.ids import new_event_id
from corral.domain.messages import Tokens
from corral.domain.scope import Scope
from corral.store import log
from corral.store.hub import Hub


class Draft:
    """Previews the reply under the ids that its events will have, and remembers what it has cost so far."""

    def __init__(self, hub: Hub, scope: Scope) -> None:
        self._hub, self._scope = hub, scope
        self.thinking_id: str | None = None
        self.message_id: str | None = None
        self.tokens = Tokens()
        self._unsent = ""

    def thinking(self) -> None:
        if self.thinking_id is None:
            self.thinking_id = new_event_id()
            self._show(EventStart(event=Upcoming(type="agent.thinking", id=self.thinking_id)))

    def text(self, delta: str) -> None:
        self._unsent += delta
        if self.message_id is None:
            if not self._unsent.strip():  # Blank text makes no message.
                return
            self.message_id = new_event_id()
            self._show(EventStart(event=Upcoming(type="agent.message", id=self.message_id)))
        self._show(EventDelta(event_id=self.message_id, delta=ContentDelta(content=TextBlock(text=self._unsent))))
        self._unsent = ""

    def usage(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def _show(self, frame: EventStart | EventDelta) -> None:
        self._hub.publish(log.topic(self._scope.session_id), Preview(self._scope.thread_id, frame))
