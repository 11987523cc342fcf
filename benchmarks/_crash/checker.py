"""Holds each history against what its client was told, and against the effects that were counted."""

from collections import Counter
from datetime import datetime

from benchmarks._crash.effects import name_in
from benchmarks._histories import calls_with_results, missing

FAULTS = {
    "doubled": "doubled effects",
    "lost": "lost events",
    "misordered": "ordering faults",
    "stuck": "stuck sessions",
    "untrue": "untrue results",
}
REAL, UNKNOWN, NOT_RUN = "real", "unknown", "not_run"


def doubled(proofs):
    return sum(len(runs) > 1 for runs in proofs.values())


def faults(clients, histories, proofs):
    found = Counter(dict.fromkeys(FAULTS, 0))
    found["doubled"] = doubled(proofs)
    logged = set()
    for client, history in zip(clients, histories, strict=True):
        calls = calls_with_results(history)
        logged.update(names := [_name(call) for call, _ in calls])
        messages = [event["id"] for event in history if event["type"] == "user.message"]
        found["doubled"] += len(set(messages) - set(client.acknowledged))
        found["lost"] += missing(client, history) + sum(result is None for _, result in calls)
        found["misordered"] += not (_is_in_order(client, history) and _took_effect_in_order(names, proofs))
        found["stuck"] += not client.is_finished
        found["untrue"] += len(untrue(history, proofs))
    found["lost"] += len(proofs.keys() - logged)
    return dict(found)


def untrue(history, proofs):
    """The results that the counted effects contradict."""
    calls = calls_with_results(history)
    return [result for call, result in calls if result and not _is_true(result, proofs.get(_name(call), []))]


def outcomes(kill, clients, histories):
    """What became of the calls that were open in its lanes at its moment."""
    return [
        _outcome(result)
        for client, history in zip(clients, histories, strict=True)
        if client.lane in kill.lanes and history and _time(history[0]) < kill.moment < _time(history[-1])
        for call, result in calls_with_results(history)
        if result and _time(call) < kill.moment < _time(result)
    ]


def _is_in_order(client, history):
    """The stream showed the history with no gap or repeat, and each call was answered before the next."""
    ids = [event["id"] for event in history]
    first_message = client.acknowledged[0] if client.acknowledged else None
    shown, stored = _after(first_message, client.streamed), _after(first_message, ids)
    steps = [event["id"] for event in history if event["type"] in ("agent.tool_use", "agent.tool_result")]
    in_pairs = [event["id"] for pair in calls_with_results(history) for event in pair if event]
    return shown == stored[: len(shown)] and steps == in_pairs


def _after(event_id, ids):
    return ids[ids.index(event_id) + 1 :] if event_id in ids else ids


def _took_effect_in_order(names, proofs):
    own = set(names)
    return [name for name in proofs if name in own] == [name for name in names if name in proofs]


def _is_true(result, proofs):
    """After a kill between two calls, a real result opens with a line which says that its shell is new."""
    return {REAL: _text(result).rpartition("\n")[2] in proofs, UNKNOWN: True, NOT_RUN: not proofs}[_outcome(result)]


def _outcome(result):
    """The command itself never fails, so an error that does not say "unknown" claims that it did not run."""
    if not result["is_error"]:
        return REAL
    return UNKNOWN if "outcome is unknown" in _text(result) else NOT_RUN


def _text(result):
    """Later blocks are notes, such as of lost files."""
    return result["content"][0]["text"].strip()


def _name(call):
    return name_in(call["input"]["command"])


def _time(event):
    return datetime.fromisoformat(event["processed_at"]).timestamp()
