"""A few words for each event that changes what the model sees."""

from corral.cli import units
from corral.cli.reading.lineage import Lineage
from corral.cli.text import one_line
from corral.domain.json import JsonObject

_QUOTED = 160


def describe(event: JsonObject) -> str | None:
    match event:
        case {"type": "corral.context_masked", "event_ids": event_ids}:
            return f"Masked {units.count(len(event_ids), 'old result')}, to free room."
        case {"type": "corral.compaction_requested", "instructions": str(instructions)}:
            return f"Asked to compact, keeping: {one_line(instructions, _QUOTED)}"
        case {"type": "corral.context_compacted", "through": None}:
            return "There was nothing to compact."
        case {"type": "corral.context_compacted", "reason": reason}:
            return f"Earlier steps left the view: {reason}."
        case {"type": "corral.cleared"}:
            return "Cleared the context."
        case {"type": "corral.pinned", "text": text} if not event.get("is_objective"):  # Its message follows.
            replaced = f", in place of {event['supersedes']}" if event.get("supersedes") else ""
            return f"Pinned{replaced}: {one_line(text, _QUOTED)}"
        case {"type": "corral.excluded", "event_ids": event_ids}:
            return f"Excluded {units.count(len(event_ids), 'event')} from view."
        case {"type": "corral.lifted", "event_id": event_id}:
            return f"Lifted {event_id}."
        case {"type": "corral.context_appended", "kind": "loop_warning", "text": text}:
            return f"Warned the model: {one_line(text.splitlines()[0], _QUOTED)}"
        case {"type": "corral.context_appended", "kind": "memory", "text": text}:
            files = "; ".join(line.removeprefix("- ") for line in text.splitlines() if line.startswith("- "))
            return f"News of memory: {one_line(files, _QUOTED)}"
        case {"type": "corral.branch_dropped", "steps": steps}:
            return f"The model dropped {units.count(steps, 'step')} from view, as a dead end."
        case {"type": "corral.forked", "from_session_id": source}:
            return f"Forked here from {source}."
        case {"type": "corral.handed_off", "from_session_id": source, "goal": goal}:
            return f"Took over from {source}, with the goal: {one_line(goal, _QUOTED)}"
        case {"type": "corral.order_prepared", "setup": setup, "sources": sources} if setup or sources:
            done = [
                setup and f"ran {units.count(len(setup), 'setup command')}",
                sources and f"loaded {units.count(len(sources), 'source')}",
            ]
            return f"Prepared the order: {' and '.join(filter(None, done))}."
        case {"type": "corral.order_checked", "passed": False, "attempt": attempt}:
            failed = [check["command"] for check in event["checks"] if check["exit_code"] != 0]
            strays = [f"{path} is outside the scope" for path in event["out_of_scope"]]
            return f"Attempt {attempt} failed: {one_line('; '.join([*failed, *strays]), _QUOTED)}"
        case {"type": "corral.order_checked", "attempt": attempt}:
            return f"Attempt {attempt} passed."
        case {"type": "corral.order_halted", "message": message}:
            return one_line(message, _QUOTED)
        case {"type": "session.updated", "agent": {"model": {"id": model}}}:
            return f"From here on, the model is {model}."
    return None


def follow_rewind(lineage: Lineage, rewound: JsonObject) -> str:
    """Moves the lineage, and says what that did."""
    undone_before = lineage.undone()
    lineage.rewind(rewound["before_event_id"])
    undone_after = lineage.undone()
    place = f"the end of step {lineage.head}" if lineage.head else "the start"
    sentences = [f"Rewound to {place}, {'with' if rewound['files'] else 'without'} the files."]
    if gone := undone_after - undone_before:
        sentences.append(f"Undone: {units.steps(gone)}.")
    if back := undone_before - undone_after:
        sentences.append(f"Brought back: {units.steps(back)}.")
    return " ".join(sentences)
