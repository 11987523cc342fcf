"""Turns a policy's wish into a cut that is sure to fit, and that keeps what must be kept."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from corral.context import budget, handoff, tokens
from corral.context.needs import Cut, Halt
from corral.context.transcript import Transcript
from corral.context.units import Note, Step, Unit
from corral.domain.collection import ContextPlan

FULLEST_AFTER_A_CUT = 0.9
MESSAGES_SHARE, MOST_FOR_MESSAGES = 0.2, 20_000
LASTING_SHARE = 0.6
REPLACEMENT_SHARE, SMALLEST_REPLACEMENT, LARGEST_REPLACEMENT = 0.15, 120, 8000


def limit_of(transcript: Transcript) -> int:
    """The most tokens that the view may have. A long message from the user is not held against the budget."""
    setup, largest = transcript.setup, transcript.calibration.corrected(transcript.window.largest_message)
    assert setup, "a request is configured before it is projected"
    limit = setup.budget + (largest if transcript.window.largest_message > setup.budget / 2 else 0)
    return min(limit, budget.hard_limit(setup.profile), transcript.ceiling or limit)


def cut(transcript: Transcript, plan: ContextPlan, reason: str) -> Cut | Halt:
    window, limit = transcript.window, transcript.calibration.estimated(limit_of(transcript))
    wanted = int(min(max(limit * REPLACEMENT_SHARE, SMALLEST_REPLACEMENT), LARGEST_REPLACEMENT))
    recap = handoff.recap(transcript.goal)
    always = transcript.fixed_tokens + (tokens.of_text(recap.text) + handoff.FRAMING if recap else 0)
    lasting = _lasting(transcript, (limit - always) * LASTING_SHARE)
    for end, kept in _choices(transcript, plan.keep_steps, min(limit * MESSAGES_SHARE, MOST_FOR_MESSAGES), lasting):
        staying = [unit for unit in window.units[:end] if unit.id in kept or unit.id in transcript.pins]
        later = [unit for unit in window.units[end:] if getattr(unit, "kind", None) not in ("recap", "retrieved")]
        room = int(limit * FULLEST_AFTER_A_CUT) - always - window.size_of(later)
        room -= sum(_lasting_size(transcript, unit) if unit in lasting else window.sizes[unit.id] for unit in staying)
        if end and room >= (wanted if any(isinstance(unit, Step) for unit in later) else SMALLEST_REPLACEMENT):
            untouched = {*transcript.pins, *(note.id for note in lasting if note.id in kept)}
            gone = [unit for unit in window.units[:end] if unit.id not in untouched]
            how = plan.summarise, plan.digest, plan.retrieve
            return Cut(window.units[end - 1].id, gone, kept, min(wanted, room), reason, *how)
    return Halt("compaction_limit_reached_error", _what_does_not_fit(transcript))


def _choices(
    transcript: Transcript, keep_steps: int, allowance: float, lasting: Sequence[Note]
) -> Iterator[tuple[int, list[str]]]:
    """Where to cut and which messages to keep, from the most generous choice to the least."""
    units = transcript.window.units
    positions = [index for index, unit in enumerate(units) if isinstance(unit, Step)]
    task, optional = _messages(transcript, allowance)
    essential = [*lasting, *task]

    def among(notes: Sequence[Note], end: int) -> list[str]:
        before = {unit.id for unit in units[:end]}
        return [note.id for note in notes if note.id in before]

    count = max(0, min(keep_steps, len(positions)))
    while count:
        yield positions[-count], among([*essential, *optional], positions[-count])
        if count == 1:  # The model has not seen the newest results, so older messages give way before they do.
            yield positions[-1], among(essential, positions[-1])
        count = count * 2 // 3
    for notes in ([*essential, *optional], essential, task, task[-1:]):
        yield len(units), among(notes, len(units))


def _messages(transcript: Transcript, allowance: float) -> tuple[list[Note], list[Note]]:
    """The task and the newest message stay word for word. So do the others, newest first, as far as they fit."""
    window = transcript.window
    said = [note for note in window.notes("briefing", "message", "system") if window.sizes[note.id]]
    messages = [note for note in said if note.kind == "message"]
    essential = [note for note in said if note.kind != "message" or note is messages[0]]
    essential = [*(note for note in essential if note not in messages[-1:]), *messages[-1:]]
    optional = []
    for note in reversed(messages[1:-1]):
        if window.sizes[note.id] <= allowance:
            optional.append(note)
            allowance -= window.sizes[note.id]
    return essential, optional


def _lasting(transcript: Transcript, allowance: float) -> list[Note]:
    """Where not all of them fit, the largest give way."""
    notes = [unit for unit in transcript.window.units if isinstance(unit, Note) and transcript.lasting.is_current(unit)]
    notes.sort(key=lambda note: _lasting_size(transcript, note))
    totals = accumulate(_lasting_size(transcript, note) for note in notes)
    return [note for note, total in zip(notes, totals, strict=True) if total <= allowance]


def _lasting_size(transcript: Transcript, note: Unit) -> int:
    """One that repeats a result takes no room now, but will after the cut."""
    return tokens.of_messages(note.messages(transcript.window.hidden_ids))


def _what_does_not_fit(transcript: Transcript) -> str:
    window, setup = transcript.window, transcript.setup
    assert setup
    recap = handoff.recap(transcript.goal)
    newest: list[Unit] = [*window.notes("message")[-1:]]
    sizes = {
        "the system prompt": tokens.of_text(setup.system),
        f"{len(setup.tools)} tools": sum(map(tokens.of_tool, setup.tools)),
        f"the pins ({', '.join(transcript.pins)})": window.size_of(window.notes("pin")),
        "the goal state": tokens.of_text(recap.text) if recap else 0,
        f"the newest message ({', '.join(unit.id for unit in newest)})": window.size_of(newest),
    }
    parts = ", ".join(f"{name} {size:,}" for name, size in sorted(sizes.items(), key=lambda item: -item[1]) if size)
    return (
        f"What must stay in view does not fit the budget of {limit_of(transcript):,} tokens for {setup.profile.id}. "
        f"In tokens: {parts}. Lift a pin, send less, or raise the agent's context.budget_tokens."
    )
