"""The fold from a thread's events to its context. Its size follows the view's, and not the log's."""

from dataclasses import dataclass, field, fields, replace

from corral.context import arrivals, budget, tokens
from corral.context.assembly import OpenStep
from corral.context.lasting import Lasting
from corral.context.ledger import Ledger, Repeats, absolute, path_of
from corral.context.tokens import Calibration
from corral.context.units import Note, NoteKind, Step, Unit, content_of
from corral.context.window import Window
from corral.domain.events import Event
from corral.domain.events.calls import Result
from corral.domain.events.context import (
    Appended,
    BranchDropped,
    Cleared,
    Compacted,
    Excluded,
    HandedOff,
    Lifted,
    Masked,
    Pinned,
    Resumed,
    StateUpdated,
)
from corral.domain.events.inputs import SystemMessage, UserMessage
from corral.domain.events.model import ContextConfigured, Notice, RequestEnd, RequestStart, Setup
from corral.domain.events.outcomes import EvaluationEnd, OutcomeDefined
from corral.domain.events.session import ThreadIdle, ThreadRunning
from corral.domain.events.threads import MessageReceived
from corral.domain.goal import GoalState
from corral.domain.messages import Text, ToolCall

AFTER_TOO_LONG = 0.75
"""The share of a refused view that the next one may have."""
LONG_AGO = -(2**31)


@dataclass(slots=True)
class Clocks:
    """Each is the number of steps that had been taken at the time."""

    now: int = 0
    goal_touched: int = 0
    recapped: int = 0
    compacted: int = 0
    collected: int = 0
    collected_before: int = 0

    def restarted(self) -> "Clocks":
        return Clocks(*[self.now] * len(fields(self)))

    def note_collection(self) -> None:
        """Masking and then cutting, with no step between, are one collection."""
        if self.collected < self.now:
            self.collected_before, self.collected = self.collected, self.now


@dataclass
class Transcript:
    setup: Setup | None = None
    window: Window = field(default_factory=Window)
    pins: dict[str, Pinned] = field(default_factory=dict)
    exclusions: dict[str, Excluded] = field(default_factory=dict)
    lasting: Lasting = field(default_factory=Lasting)
    goal: GoalState | None = None
    goal_event_id: str | None = None
    changed_sources: set[str] = field(default_factory=set)
    summary: str | None = None
    ledger: Ledger = field(default_factory=Ledger)
    repeats: Repeats = field(default_factory=Repeats)
    clocks: Clocks = field(default_factory=Clocks)
    calibration: Calibration = field(default_factory=Calibration)
    fixed_tokens: int = 0
    ceiling: int | None = None
    """A budget learned from the provider's refusal, where the profile's window is wrong."""
    retrieves: bool = False
    retrieval_due: bool = False
    in_turn: bool = False
    open_step: OpenStep | None = None
    held: list[Note] = field(default_factory=list)
    """Nothing may come between calls and their results."""
    dropping: BranchDropped | None = None
    detached: dict[str, ToolCall] = field(default_factory=dict)
    """With async tools, the calls whose steps have ended before them."""
    outcome: OutcomeDefined | None = None
    """Until it has its final grade."""
    revisions: int = 0

    @property
    def estimate(self) -> int:
        return self.fixed_tokens + self.window.size

    @property
    def tokens(self) -> int:
        return self.calibration.corrected(self.estimate)

    @property
    def _result_limit(self) -> int | None:
        return budget.result_limit(self.setup.budget) if self.setup and self.setup.policy != "full" else None

    def feed(self, event: Event) -> None:
        match event:
            case ContextConfigured():
                self._configure(event.setup)
            case UserMessage():
                self._hear(Note(event.id, "message", content_of(event.content)))
            case MessageReceived():
                self._hear(arrivals.from_thread(event, self._result_limit))
            case OutcomeDefined():
                self._hear(arrivals.outcome(event))
                self.outcome, self.revisions = event, 0
            case EvaluationEnd():
                self.outcome = self.outcome if event.result == "needs_revision" else None
                self.revisions = event.iteration + 1
            case SystemMessage():
                self._add(Note(event.id, "system", content_of(event.content)))
            case Notice():
                self._say(event, "notice", event.text)
            case HandedOff():
                self._say(event, "briefing", event.text)
            case Appended():
                self._append(event)
            case Pinned() | Excluded() | Lifted():
                self._correct(event)
            case StateUpdated():
                self._set_goal(event)
            case Masked():
                self._mask(event)
            case Compacted():
                self._compact(event)
            case Cleared():
                self._clear(event)
            case BranchDropped():
                self.dropping = event
            case ThreadRunning() | ThreadIdle():
                self.in_turn = isinstance(event, ThreadRunning) or not event.ends_turn
            case Resumed():
                self.in_turn, self.outcome, self.detached = False, None, {}
                if event.ended_threads:
                    self._add(arrivals.ended_threads(event))
            case RequestStart():
                if self.open_step:
                    self.detached |= self.open_step.detach()
                    self._close(self.open_step)
                self.open_step = OpenStep(event.id)
            case Result(refers_to=str(call_id)) if call_id in self.detached:
                late = arrivals.late_result(self.detached.pop(call_id), event, self._result_limit)
                # A request that is under way has not seen it, so it belongs after that reply.
                (self.held.append if self.open_step else self.window.add)(late)
            case _ if self.open_step:
                self._extend(self.open_step, event)

    def _configure(self, setup: Setup) -> None:
        if self.setup and self.setup.profile != setup.profile:
            self.calibration, self.ceiling = Calibration(), None
        self.setup, self.fixed_tokens = setup, tokens.of_setup(setup)

    def _hear(self, note: Note) -> None:
        self._add(note)
        if note.kind == "message":
            self.repeats, self.retrieval_due = Repeats(), self.retrieves
            self.clocks.goal_touched = self.clocks.now

    def _say(self, event: Event, kind: NoteKind, text: str) -> None:
        self._add(Note(event.id, kind, (Text(text),)))

    def _add(self, note: Note) -> None:
        if self.open_step and self.open_step.calls:
            self.held.append(note)
        elif note.key:
            self.window.introduce(note)
        else:
            self.window.add(note)

    def _append(self, event: Appended) -> None:
        self._add(Note(event.id, event.kind, (Text(event.text),), event.key, event.repeats))
        self.lasting.enter(event)
        if event.kind == "recap":
            self.clocks.recapped = self.clocks.now
        elif event.kind == "retrieved":
            self.retrieval_due = False
        elif event.kind == "loop_warning":
            self.repeats.warned = True

    def _extend(self, open_step: OpenStep, event: Event) -> None:
        if isinstance(event, RequestEnd):
            self._learn_from(event)
        open_step.feed(event)
        self._close(open_step)

    def _close(self, open_step: OpenStep) -> None:
        if step := open_step.finished(self._result_limit):
            self.open_step = None
            if step.reply:
                self._enter(step)
            for note in self.held:
                self.window.add(note)
            self.held = []

    def _learn_from(self, end: RequestEnd) -> None:
        used, failure = end.model_usage, end.private.failure
        counted = used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens
        if failure and failure.too_long:
            self.ceiling = int(min(self.tokens, self.ceiling or self.tokens) * AFTER_TOO_LONG)
        elif failure and failure.type == "compaction_limit_reached_error":
            # Only a request can correct these, and they may be why none can be sent.
            self.calibration, self.ceiling = Calibration(), None
        elif self.setup and not end.is_error and 0 < counted <= self.setup.profile.context_window:
            self.window.weigh(counted - self.tokens)
            self.calibration = Calibration(self.estimate, max(0, counted - self.estimate))

    def _enter(self, step: Step) -> None:
        self.window.add(step)
        self.clocks.now += 1
        self.ledger.enter(step, self.clocks.now)
        self.repeats.enter(step)
        for exchange in step.exchanges:
            if self.goal and not exchange.is_error and (path := path_of(exchange.call)) in self.cited_paths():
                (self.changed_sources.discard if exchange.call.name == "read" else self.changed_sources.add)(path)
        if self.dropping:
            self._drop_branch(self.dropping)

    def cited_paths(self) -> set[str]:
        return {absolute(source) for source in self.goal.sources if "://" not in source} if self.goal else set()

    def _set_goal(self, event: StateUpdated) -> None:
        if not self.goal or self.goal.sources != event.state.sources:
            self.goal_event_id, self.changed_sources = event.id, set()
        self.goal = event.state
        self.clocks.goal_touched = self.clocks.recapped = self.clocks.now

    def _correct(self, event: Pinned | Excluded | Lifted) -> None:
        window = self.window
        if isinstance(event, Lifted):
            self._unpin(event.event_id, "a pin that was lifted", event)
            self.exclusions.pop(event.event_id, None)
            window.hidden.pop(event.event_id, None)
        elif isinstance(event, Excluded):
            self.exclusions[event.id], window.hidden[event.id] = event, event.event_ids
        else:
            self.pins[event.id] = event
            self._say(event, "pin", f"<pinned>\n{event.text}\n</pinned>")
            if event.supersedes is None:
                return
            # What the old pin had corrected stays corrected.
            was_pin = event.supersedes in self.pins
            window.hidden[event.id] = window.hidden.pop(event.supersedes, []) if was_pin else [event.supersedes]
            self._unpin(event.supersedes, "a pin that was superseded", event)
        window.redraw()

    def _unpin(self, pin_id: str, reason: str, cause: Event) -> None:
        if self.pins.pop(pin_id, None):
            self.held = [note for note in self.held if note.id != pin_id]
            self.window.drop(lambda unit: unit.id == pin_id, reason, cause.id)

    def _mask(self, event: Masked) -> None:
        window, chosen = self.window, set(event.event_ids)
        for index, unit in enumerate(window.units):
            if isinstance(unit, Step) and any(exchange.result_id in chosen for exchange in unit.exchanges):
                exchanges = tuple(each.masked() if each.result_id in chosen else each for each in unit.exchanges)
                window.units[index] = replace(unit, exchanges=exchanges)
        window.redraw()
        self._drop_stale_appends(event, keep=1)

    def _drop_stale_appends(self, cause: Event, keep: int) -> None:
        """These go only when the prefix is being broken anyway."""
        stale = {note.id for kind in ("recap", "retrieved") for note in self.window.notes(kind)[: -keep or None]}
        self.window.drop(lambda unit: unit.id in stale, "recaps and search hits that were replaced", cause.id)
        self.window.drop(self.lasting.is_replaced, "notes that have a newer version", cause.id)
        self.clocks.note_collection()

    def _compact(self, event: Compacted) -> None:
        window = self.window
        ids = [unit.id for unit in window.units]
        if event.through not in ids:
            return
        later = set(ids[ids.index(event.through) + 1 :])
        staying = {*later, *event.kept, *self.pins}
        window.drop(lambda unit: unit.id not in staying, event.reason, event.id)
        window.units.insert(len(window.units) - len(later), Note(event.id, "summary", (Text(event.text),)))
        window.redraw()
        self._drop_stale_appends(event, keep=0)
        self.summary, self.clocks.compacted = event.summary, self.clocks.now
        self.retrieves = self.retrieval_due = event.retrieves

    def _clear(self, event: Cleared) -> None:
        """A turn that is under way keeps the message that it is working on."""
        task = self.window.notes("message")[-1:] if self.in_turn else []
        self.window.drop(lambda unit: unit.id not in self.pins and unit not in task, "cleared", event.id)
        self.goal, self.goal_event_id, self.changed_sources, self.summary = None, None, set(), None
        self.ledger, self.repeats, self.retrieves, self.retrieval_due = Ledger(), Repeats(), False, False
        self.lasting, self.clocks = Lasting(), self.clocks.restarted()

    def _drop_branch(self, event: BranchDropped) -> None:
        """Only the model's own steps go. What the user said meanwhile stays."""
        dead = {step.id for step in self.window.steps()[-event.steps - 1 :]}
        gone: list[Unit] = self.window.drop(lambda unit: unit.id in dead, "a dead end that the model dropped", event.id)
        self.dropping, self.repeats = None, Repeats()
        # The goal may have been set in those steps, so it is due again.
        self.clocks.recapped = LONG_AGO
        lesson = (
            f"<dead_end>\nYou dropped {len(gone) - 1} of your steps from view, starting at {gone[0].id}. "
            f"What they did to files is still there. Your note:\n{event.note}\n</dead_end>"
        )
        self._say(event, "lesson", lesson)
