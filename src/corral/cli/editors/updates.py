"""A session's events, as the updates that an editor shows. It does no I/O."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from acp import schema

from corral.cli.display import drawing
from corral.cli.display.edits import Edit
from corral.cli.editors.project import Project
from corral.cli.reading.entries import Call, Exchange, Notice, Prompt
from corral.cli.reading.transcript import Transcript, text_of
from corral.cli.text import one_line, plain
from corral.domain.json import JsonObject

Update: TypeAlias = schema.UserMessageChunk | schema.AgentMessageChunk | schema.ToolCallStart | schema.ToolCallProgress

_KINDS = {
    "bash": "execute",
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "web_fetch": "fetch",
    **dict.fromkeys(("glob", "grep", "web_search", "search_files", "search_log", "find_tools"), "search"),
    **dict.fromkeys(("recall", "update_state"), "think"),
}


class Updates:
    def __init__(self, project: Project) -> None:
        self.transcript = Transcript()
        self._project = project
        self._streamed = ""

    def of(self, event: JsonObject) -> Iterator[Update]:
        if event["type"] == "event_delta":
            self._streamed += (text := event["delta"]["content"].get("text", ""))
            yield words(text)
            return
        was_open = dict(self.transcript.open_calls)
        entries = self.transcript.add(event)
        if event["type"] == "agent.message" and (rest := text_of(event).removeprefix(self._streamed)):
            yield words(rest)
        if event["type"] in ("agent.message", "span.model_request_end"):
            self._streamed = ""
        if call := self.transcript.open_calls.get(event.get("id", "")):
            yield schema.ToolCallStart(**self.about(call), status="pending")
        elif event["type"] == "corral.call_bound" and event["tool_use_id"] in was_open:
            yield schema.ToolCallProgress(tool_call_id=event["tool_use_id"], status="in_progress")
        for call in was_open.values():
            if call.id not in self.transcript.open_calls:
                yield self._result(call, denied=event.get("result") == "deny")
        if event["type"] == "session.status_idle":
            entries += self.transcript.release_reply()
        for entry in entries:
            match entry:
                case Prompt():
                    yield schema.UserMessageChunk(content=schema.TextContentBlock(text=entry.text))
                case Notice():
                    yield aside(entry.text)
                case Exchange():
                    yield aside(f"{'To' if entry.sent else 'From'} {entry.thread}: {one_line(entry.text[:2000], 300)}")

    def about(self, call: Call) -> dict[str, Any]:
        subject = one_line(drawing.subject(call)[:1000], 200)
        title = " ".join(filter(None, [call.thread and f"{call.thread}:", call.name, subject]))
        fields: dict[str, Any] = {"tool_call_id": call.id, "title": title, "kind": _KINDS.get(call.name, "other")}
        path = call.input.get("file_path") if call.is_built_in else None
        if isinstance(path, str) and (here := self._project.in_editor(path)):
            fields["locations"] = [schema.ToolCallLocation(path=here)]
        return fields | {"raw_input": call.input, "content": self._diff(call)}

    def _diff(self, call: Call) -> list[Any]:
        if not (edit := Edit.made_by(call)):
            return []
        path = self._project.in_editor(edit.path) or edit.path
        return [schema.FileEditToolCallContent(path=path, old_text=edit.old, new_text=edit.new)]

    def _result(self, call: Call, *, denied: bool) -> schema.ToolCallProgress:
        failed = call.failed or denied
        content = [] if failed else self._diff(call)
        if not content and call.output:
            content = [schema.ContentToolCallContent(content=schema.TextContentBlock(text=fenced(call.output)))]
        return schema.ToolCallProgress(
            tool_call_id=call.id, status="failed" if failed else "completed", content=content
        )


def words(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def aside(text: str) -> schema.AgentMessageChunk:
    """Corral's own words, set off from the model's."""
    return words("\n\n" + "".join(f"> {line}\n" for line in plain(text).splitlines()) + "\n")


def fenced(text: str, language: str = "") -> str:
    """An editor reads Markdown, and no output may close its own fence."""
    text = plain(text).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
