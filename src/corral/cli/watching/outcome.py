"""The end of a watched turn: the answer, a line of totals, the next command to type, and the exit code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import typer
from rich.text import Text

from corral.cli import output, units
from corral.cli.display import drawing, layout
from corral.cli.failure import ExitCode
from corral.cli.orders import receipt
from corral.cli.reading.transcript import Transcript
from corral.cli.sessions import Session
from corral.cli.text import one_line
from corral.domain.json import JsonObject

_ENDINGS = {
    "done": (ExitCode.DONE, "green", "Done"),
    "idle": (ExitCode.DONE, "green", "Idle"),
    "needs_input": (ExitCode.NEEDS_INPUT, "yellow", "Needs input"),
    "out_of_budget": (ExitCode.OUT_OF_BUDGET, "red", "Out of budget"),
    "interrupted": (ExitCode.INTERRUPTED, "yellow", "Stopped"),
    "detached": (ExitCode.INTERRUPTED, "yellow", "Detached"),
    "out_of_time": (ExitCode.OUT_OF_BUDGET, "red", "Out of time"),
    "verified": (ExitCode.DONE, "green", "Verified"),
    "unverified": (ExitCode.DONE, "green", "Done, with no checks"),
    "refused": (ExitCode.FAILED, "red", "The model refused"),
}


def leave_running(session: Session, *inputs: JsonObject, as_json: bool) -> NoReturn:
    if inputs:
        session.send(*inputs)
    started = {"session_id": session.id, "name": session.name, "status": "running"}
    order = {"work_order_id": order_id} if (order_id := session.record.get("work_order_id")) else {}
    output.answer(started | order, session.id, as_json=as_json)
    output.note(f"`corral attach {session.handle}` watches it.")
    raise typer.Exit


@dataclass(frozen=True)
class Outcome:
    session: Session
    status: str
    transcript: Transcript
    outputs: Sequence[Path] = ()
    outputs_missing: bool = False

    def exit(self, *, as_json: bool) -> NoReturn:
        has_ended = self.status not in ("detached", "deleted")
        order = receipt.of_turn(self.session, self.transcript.started_at) if has_ended else None
        status = receipt.status_of(order) if order else self.status
        code, colour, verdict = _ENDINGS.get(status, (ExitCode.FAILED, "red", status.capitalize()))
        console = layout.open_console(stderr=True)
        reply = self.transcript.reply.strip("\n").rstrip() if self.status == "done" else ""
        shown = "\n".join(layout.wrapped(layout.open_console(stderr=False), reply))
        proof = {"status": status, "work_order": order} if order else {}
        output.answer(self._as_json(reply) | proof, shown, as_json=as_json)
        if reply and console.is_terminal:
            console.print()
        if order:
            console.print(*receipt.lines(order), "", sep="\n", soft_wrap=True)
        if self.status == "needs_input":
            for call in self.transcript.open_calls.values():
                if call.needs_approval:
                    console.print(drawing.question(call), "", sep="\n", soft_wrap=True)
        console.print(Text.assemble((verdict, f"bold {colour}"), (f" · {self._totals()}", "dim")), soft_wrap=True)
        if advice := self._advice(status):
            output.note(advice)
        raise typer.Exit(ExitCode.FAILED if code == ExitCode.DONE and self.outputs_missing else code)

    def _as_json(self, reply: str) -> JsonObject:
        waiting = self.transcript.open_calls.values() if self.status == "needs_input" else ()
        return {
            "session_id": self.session.id,
            "name": self.session.name,
            "status": self.status,
            "answer": reply or None,
            "error": self.transcript.error if self.status in ("failed", "terminated") else None,
            "question": self.transcript.question if self.status == "needs_input" else None,
            "waiting": [
                {"id": call.id, "name": call.name, "input": call.input, "needs_approval": call.needs_approval}
                for call in waiting
            ],
            "outputs": [str(path) for path in self.outputs],
            "seconds": round(self.transcript.seconds, 3),
            "tokens": self.transcript.tokens,
            "cost_usd": self.transcript.cost,
        }

    def _totals(self) -> str:
        turn = self.transcript
        totals = [
            units.duration(turn.seconds),
            turn.calls and units.count(turn.calls, "call"),
            turn.tokens and units.count(turn.tokens, "token"),
            turn.cost and units.dollars(turn.cost),
            one_line(self.session.model, 60),
            f"session {self.session.handle}",
        ]
        return " · ".join(str(total) for total in totals if total)

    def _advice(self, status: str) -> str | None:
        handle, calls = self.session.handle, self.transcript.open_calls.values()
        match status:
            case "needs_input" if any(call.needs_approval for call in calls):
                return f"Answer with `corral approve {handle}` or `corral deny {handle}`."
            case "needs_input" if waiting := self.transcript.waiting_for_a_client:
                return f"{waiting} `corral stop {handle}` gives up on that."
            case "needs_input":
                return f"Answer with `corral run -r {handle} ANSWER`."
            case "detached":
                return f"`corral attach {handle}` shows how it went on."
            case "interrupted" | "failed" | "out_of_time":
                return f"Continue with `corral run -r {handle} PROMPT`."
            case "out_of_budget" if not self.session.record["budget"]:
                return "Its key has reached its monthly cap. `corral keys update` raises that, and the agent goes on."
            case "out_of_budget":
                return f"`corral run -r {handle} --budget USD` raises the budget, and the agent goes on."
            case "done" | "verified" | "unverified" if self.session.has_directory:
                return f"`corral diff {handle}` shows the changes, and `corral apply {handle}` brings them here."
        return None
