"""Reads other agents' recorded runs as logs. The commands in them are data, and are never run."""

import json
import re
from itertools import pairwise

from benchmarks._events import configured, step, told

_FUNCTION = re.compile(r"<function=(\w+)>(.*?)(?:</function>|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=(\w+)>(.*?)</parameter>", re.DOTALL)
_BASH_BLOCK = re.compile(r"```bash\n(.*?)\n```", re.DOTALL)
_FAILED = re.compile(r"\s*<returncode>(?!0<)")
_EDITOR_COMMANDS = {"view": "read", "create": "write"}


class Unreadable(Exception):
    pass


def runs_in(folder):
    """The events of each run in the folder's .json and .jsonl files, at any depth."""
    runs = []
    for path in sorted(folder.rglob("*")):
        if (read := _READERS.get(path.suffix.lower())) and path.is_file():
            try:
                runs += read(path.read_text(encoding="utf-8-sig"))
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise Unreadable(f"{path} is not in the format of {read.__doc__}: {error!r}") from error
    if not runs:
        raise Unreadable(f"There are no runs in {folder}: it should be a folder with .json or .jsonl files.")
    return runs


def _swe_smith(text):
    """SWE-smith, an array of runs with `messages`"""
    for run in json.loads(text):
        system, task, *turns = (message["content"] for message in run["messages"])
        events = [configured(system), told(task)]
        for reply, result in zip(turns[::2], [*turns[1::2], ""], strict=False):
            if not (call := _FUNCTION.search(reply)):
                events += _without_a_call(reply, result)
                continue
            tool, given = call[1], dict(_PARAMETER.findall(call[2]))
            if tool == "str_replace_editor" and "path" in given:  # These are the file tools of a Corral agent.
                tool, given["file_path"] = _EDITOR_COMMANDS.get(given.pop("command", ""), "edit"), given.pop("path")
            events += step(reply.replace(call[0], ""), tool, given, result)
        yield events


def _mini_swe_agent(text):
    """mini-swe-agent, a model call on each line"""
    calls = sorted((json.loads(line) for line in text.split("\n") if line.strip()), key=lambda call: call["timestamp"])
    events = [configured(""), told(calls[0]["input"])]
    for call, following in pairwise([*calls, calls[-1]]):
        if not following["input"].startswith(call["input"]):
            raise ValueError("an input does not extend the one before it")
        reply, result = call["output"], following["input"].removeprefix(call["input"])
        if block := _BASH_BLOCK.search(reply):
            events += step(
                reply.replace(block[0], ""), "bash", {"command": block[1]}, result, bool(_FAILED.match(result))
            )
        else:
            events += _without_a_call(reply, result)
    yield events


def _without_a_call(reply, answer):
    return [*step(reply), *([told(answer)] if answer.strip() else [])]


_READERS = {".json": _swe_smith, ".jsonl": _mini_swe_agent}
