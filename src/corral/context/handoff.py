"""The text that takes the place of steps, after a compaction or in a new session. It is state, not a story."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from corral.context import tokens
from corral.context.ledger import Fact, Ledger
from corral.context.needs import Cut
from corral.context.transcript import Transcript
from corral.context.units import Note, Step, abridged, text_of
from corral.domain.events import Event
from corral.domain.events.context import Appended, Compacted, ThreadCompacted
from corral.domain.events.model import Bill, ModelUsage
from corral.domain.goal import GoalState

FRAMING = 16
SUMMARY_SHARE = 0.6


@dataclass(frozen=True, slots=True)
class Summary:
    """What asking the summary model came to. Without `text`, `fault` says why."""

    text: str | None = None
    fault: str | None = None
    usage: ModelUsage = ModelUsage()  # noqa: RUF009
    bill: Bill = Bill()  # noqa: RUF009


def recap(goal: GoalState | None) -> Appended | None:
    if goal is None:
        return None
    return Appended(kind="recap", text=f"<goal_state>\n{goal.model_dump_json(exclude_defaults=True)}\n</goal_state>")


def compaction(transcript: Transcript, cut: Cut, summary: Summary, changed_files: Sequence[str] = ()) -> list[Event]:
    """A summary that failed gives way to the one before it, and to what code can list."""
    written = summary.text or (transcript.summary if cut.summarise else None)
    sections = {"Summary": [abridged(written, cut.room * SUMMARY_SHARE)] if written else []}
    lost = [unit for unit in cut.units if isinstance(unit, Note) and unit.kind == "message" and unit.id not in cut.kept]
    sections["Messages from the user that did not fit"] = [f"- {note.id}" for note in reversed(lost)]
    notes = [unit for unit in cut.units if isinstance(unit, Note) and transcript.lasting.is_current(unit)]
    sections["Instructions that did not fit, and still apply"] = [f"- {note.key} [{note.id}]" for note in notes]
    if cut.digest or summary.fault:
        sections |= digest(transcript.ledger, changed_files, transcript.window.hidden_ids)
    if summary.fault:
        sections["Your last words"] = _last_words(transcript, cut)
    gone = [unit.id for unit in cut.units if unit.id not in cut.kept] or [unit.id for unit in cut.units] or [""]
    opening = (
        f"The user's messages above are earlier ones, word for word. The work from {gone[0]} to {gone[-1]} is no "
        "longer in view, but is in the log, where recall and search_log reach it."
    )
    compacted = Compacted(
        through=cut.through,
        kept=list(cut.kept),
        text=compose("earlier_work", opening, sections, cut.room - FRAMING) if cut.through else "",
        summary=written,
        summary_fault=summary.fault,
        reason=cut.reason,
        retrieves=cut.retrieve,
        request_id=cut.request_id,
        model_usage=summary.usage,
        private=summary.bill,
    )
    # Stock clients see only the first of these, so a rewind to before it has to undo them all.
    return [ThreadCompacted(), compacted, *filter(None, [recap(transcript.goal)])]


def digest(ledger: Ledger, changed_files: Sequence[str], hidden: Container[str]) -> dict[str, list[str]]:
    written = [fact.text for fact in _shown(ledger.written.values(), hidden)]
    return {
        "Files changed": [f"- {path}" for path in dict.fromkeys([*written, *changed_files])],
        "Failures, newest first": cited(ledger.failures.values(), hidden),
        "Commands, newest first": cited(ledger.commands.values(), hidden),
        "Files read": cited((fact for path, fact in ledger.read.items() if path not in ledger.written), hidden),
    }


def cited(facts: Iterable[Fact], hidden: Container[str]) -> list[str]:
    return [f"- {fact.text} [{fact.result_id}]" for fact in _shown(facts, hidden)]


def compose(tag: str, opening: str, sections: dict[str, list[str]], room: int) -> str:
    """Takes a line from each section in turn, so that a long list cannot crowd out a short one."""
    room -= tokens.of_text(f"<{tag}>\n{opening}\n</{tag}>") + 1
    taken: dict[str, list[str]] = {title: [] for title in sections}
    for index in range(max(map(len, sections.values()), default=0)):
        for title, lines in sections.items():
            if len(taken[title]) == index < len(lines):
                # The first line of a section also pays for its heading, and for a last line that counts the rest.
                size = tokens.of_text(lines[index]) + 1 + (0 if index else tokens.of_text(title) + 10)
                if size <= room:
                    taken[title].append(lines[index])
                    room -= size
    body = [opening]
    for title, lines in taken.items():
        if lines:
            rest = len(sections[title]) - len(lines)
            body += [f"\n## {title}", *lines, *([f"- and {rest} more"] if rest else ())]
    return "\n".join([f"<{tag}>", *body, f"</{tag}>"])


def _shown(facts: Iterable[Fact], hidden: Container[str]) -> list[Fact]:
    return [fact for fact in facts if fact.call_id not in hidden and fact.result_id not in hidden][::-1]


def _last_words(transcript: Transcript, cut: Cut) -> list[str]:
    hidden = transcript.window.hidden_ids
    steps = [unit for unit in cut.units if isinstance(unit, Step) and unit.message_id and unit.message_id not in hidden]
    return [f"{abridged(text_of(step.reply), cut.room / 5)} [{step.message_id}]" for step in steps[-1:]]
