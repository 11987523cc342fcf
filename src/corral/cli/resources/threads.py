"""A session's threads: the primary one, and the children that it has started."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from corral.cli import units
from corral.cli.display import layout
from corral.cli.failure import Usage
from corral.cli.reading.transcript import thread_handle
from corral.cli.sessions import WITH_EXTENSIONS, Session
from corral.cli.text import one_line
from corral.domain.json import JsonObject


@dataclass(frozen=True)
class Thread:
    session: Session
    record: JsonObject

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def path(self) -> str:
        return f"{self.session.path}/threads/{self.id}"

    @property
    def is_child(self) -> bool:
        return bool(self.record["parent_thread_id"])

    @property
    def name(self) -> str:
        return str(self.record["agent"].get("name") or self.record["agent"]["type"])

    @property
    def model(self) -> str:
        model = self.record["agent"]["model"]
        return str(model["id"] if isinstance(model, dict) else model)

    @property
    def cost(self) -> float:
        return float(self.record["corral"]["cost_usd"] or 0)

    def history(self, **query: object) -> Iterator[JsonObject]:
        events = self.session.client.each(f"{self.path}/events", WITH_EXTENSIONS | query)
        return (event for event in events if event.get("processed_at"))


def of(session: Session) -> list[Thread]:
    """Oldest first, so the primary thread leads."""
    return [Thread(session, record) for record in session.client.each(f"{session.path}/threads", WITH_EXTENSIONS)]


def find(session: Session, wanted: str) -> Thread:
    threads = of(session)
    named = [thread for thread in threads if wanted in (thread.name, thread.id)]
    matches = named or [thread for thread in threads if wanted and thread.id.partition("_")[2].startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{thread_handle(each.id)} ({one_line(each.name, 40)})" for each in matches or threads)
    problem = "more than one thread" if matches else "no thread"
    raise Usage(f"Session {session.handle} has {problem} {wanted[:80]!r}. Give one of: {choices}.")


def tree(threads: Sequence[Thread]) -> list[Text]:
    rows = []
    for thread in threads:
        branch = "" if not thread.is_child else "└─ " if thread is threads[-1] else "├─ "
        status = thread.record["status"]
        rows.append(
            [
                Text.assemble((branch, "dim"), (one_line(thread.name, 40), "bold")),
                Text(thread_handle(thread.id), "dim"),
                Text(one_line(thread.model, 40)),
                Text(units.dollars(thread.cost)),
                Text(status, "cyan" if status == "running" else "dim"),
            ]
        )
    total = [Text("in all", "dim"), Text(), Text(), Text(units.dollars(sum(each.cost for each in threads))), Text()]
    lines = layout.columns([*rows, total], right=(3,))
    lines[-1].rstrip()
    return lines
