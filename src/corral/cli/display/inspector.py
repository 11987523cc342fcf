"""How `corral context` looks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from corral.cli import units
from corral.cli.display import layout
from corral.cli.text import one_line, plain
from corral.domain.json import JsonObject

_GAUGE = 30
_NEWEST, _LARGEST, _FEW = 16, 5, 3
_OF_A_STEP = ("thinking", "reply", "call", "result")
_ORIGINS = {"agent": "blue", "user": "green", "model": "magenta", "tool": "cyan"}
_HEALTH = {"good": "green", "fair": "yellow", "poor": "red"}

Row = list[Text]


@dataclass(frozen=True)
class Inspector:
    view: JsonObject
    goal: JsonObject
    step_of: Mapping[str, int]
    everything: bool

    def overview(self, title: str) -> Iterator[Text]:
        yield from self._heading(title)
        sections = {
            "By kind": layout.columns(self._kinds(), right=(1, 2)),
            "In view": self._table(("STEP", "TOKENS", "PART", "FROM", "WHY", "TEXT"), self._parts()),
            "Left out": self._table(("STEP", "TOKENS", "WHY", "EVENTS"), self._left_out()),
            "Goal state": layout.columns(self._goal()),
            f"Health: {self.view['health']['status']}": layout.columns(self._signals()),
        }
        for name, lines in sections.items():
            if lines:
                yield from (Text(), Text(name, f"bold {_HEALTH.get(name.split()[-1], '')}"))
                yield from (Text("  ") + line for line in lines)

    def whole_text(self, title: str) -> Iterator[Text]:
        yield from self._heading(title)
        for part in self.view["parts"]:
            step = self.step_of.get(part["event_id"])
            facts = [step and f"step {step}", units.count(part["tokens"], "token"), part["reason"], part["event_id"]]
            about = " · ".join(str(fact) for fact in facts if fact)
            yield Text.assemble("\n", (f"── {_label(part)}", f"bold {_colour(part)}"), (f" · {about}", "dim"))
            yield Text(plain(part["text"]).rstrip())

    def _heading(self, title: str) -> Iterator[Text]:
        tokens, budget = self.view["tokens"], self.view["budget"]
        setup = [one_line(f"{name} {self.view[name]}", 70) for name in ("model", "policy") if self.view[name]]
        yield Text.assemble((title, "bold"), ("".join(f" · {fact}" for fact in setup), "dim"))
        if not budget:
            yield Text(f"{units.count(tokens, 'token')}. The first request will add the system prompt and the tools.")
            return
        filled = min(max(round(_GAUGE * tokens / budget), 1), _GAUGE)
        colour = "yellow" if self.view["health"]["signals"]["near_budget"]["tripped"] else "green"
        amount = f"  {tokens:,} of {budget:,} tokens ({tokens / budget:.0%})"
        yield Text.assemble(("█" * filled, colour), ("░" * (_GAUGE - filled), "dim"), amount)

    def _kinds(self) -> list[Row]:
        totals = Counter[str]()
        for part in self.view["parts"]:
            totals[part["kind"]] += part["tokens"]
        colours, whole = {part["kind"]: _colour(part) for part in self.view["parts"]}, max(self.view["tokens"], 1)
        return [
            [
                Text(kind.replace("_", " ")),
                Text(f"{tokens:,}"),
                Text(f"{tokens / whole:.0%}", "dim"),
                Text("█" * round(_GAUGE * tokens / whole) or "▏", colours[kind]),
            ]
            for kind, tokens in totals.most_common()
        ]

    def _parts(self) -> Iterator[Row]:
        parts = self.view["parts"]
        work = [index for index, part in enumerate(parts) if part["kind"] in _OF_A_STEP]
        largest = sorted(work, key=lambda index: -parts[index]["tokens"])[:_LARGEST]
        older = set(work[:-_NEWEST]) - set(largest)

        def fold(index: int) -> str | None:
            if parts[index]["kind"] == "tool":
                return "tools"
            return "older parts" if index in older else None

        for name, indexes in groupby(range(len(parts)), fold):
            run = [parts[index] for index in indexes]
            if self.everything or not name or len(run) <= _FEW:
                yield from map(self._part, run)
                continue
            span = self._span([part["event_id"] for part in run]), _total(run)
            if name == "tools":
                names = one_line(", ".join(part["name"] for part in run), 300)
                yield [*span, Text(f"{len(run)} tools"), Text("agent", "blue"), Text("offered"), Text(names, "dim")]
            else:
                yield [*span, Text(f"{len(run):,} {name}", "dim"), Text(), Text("--all lists them", "dim"), Text()]

    def _part(self, part: JsonObject) -> Row:
        excerpt = Text(one_line(part["text"][:2000], 200), "dim")
        return [
            self._span([part["event_id"]]),
            _total([part]),
            Text(_label(part)),
            Text(part["origin"], _colour(part)),
            Text(part["reason"]),
            Text(f"{part['event_id']}  ") + excerpt if self.everything and part["event_id"] else excerpt,
        ]

    def _left_out(self) -> Iterator[Row]:
        alike: dict[str, list[JsonObject]] = {}
        for gone in self.view["left_out"]:
            alike.setdefault(gone["reason"], []).append(gone)
        for reason, group in alike.items():
            for run in [[gone] for gone in group] if self.everything or len(group) <= _FEW else [group]:
                ends = [run[0]["first_event_id"], run[-1]["last_event_id"]]
                about = f"{len(run):,}, which --all lists" if len(run) > 1 else " to ".join(dict.fromkeys(ends))
                yield [self._span(ends), _total(run), Text(reason), Text(about, "dim")]

    def _goal(self) -> list[Row]:
        rows = []
        for field, value in self.goal.items():
            for index, item in enumerate(filter(None, value if isinstance(value, list) else [value])):
                words = f"{item['text']} ({item['status']})" if isinstance(item, dict) else item
                rows.append([Text("" if index else field.replace("_", " "), "dim"), Text(one_line(words, 2000))])
        return rows

    def _signals(self) -> list[Row]:
        return [
            [
                Text.assemble(("! ", "bold yellow") if signal["tripped"] else ("✓ ", "green"), name),
                Text(one_line(signal["detail"], 2000), "yellow" if signal["tripped"] else "dim"),
            ]
            for name, signal in self.view["health"]["signals"].items()
        ]

    def _span(self, event_ids: Sequence[str]) -> Text:
        steps = sorted({self.step_of[each] for each in event_ids if each in self.step_of})
        return Text("-".join(map(str, dict.fromkeys([*steps[:1], *steps[-1:]]))), "dim")

    @staticmethod
    def _table(headings: Sequence[str], rows: Iterator[Row]) -> list[Text]:
        body = list(rows)
        return layout.columns([[Text(name, "dim") for name in headings], *body], right=(0, 1)) if body else []


def _total(parts: Sequence[JsonObject]) -> Text:
    return Text(f"{sum(part['tokens'] for part in parts):,}")


def _label(part: JsonObject) -> str:
    return one_line(f"{part['kind'].replace('_', ' ')} {part['name'] or ''}", 40)


def _colour(part: JsonObject) -> str:
    return _ORIGINS.get(part["origin"], "yellow")
