"""The six tools, and all that the model is told about them and the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass

from corral.domain.calls import Conduct, Recovery
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.domain.wire import Wire
from corral.hands import inputs
from corral.sandbox.backend import Backend
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits

_WRITER = Conduct(recovery=Recovery.JOURNALLED, lane="sandbox", writes=True)
_READER = Conduct(recovery=Recovery.REPEATABLE, lane="sandbox")

_FILE_PATH = {"type": "string", "description": "Absolute, or relative to the shell's directory."}
_SEARCH_PATH = {"type": "string", "description": "Where to search. Default: the shell's directory."}


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    input: type[Wire]
    conduct: Conduct
    summary: str
    details: str
    """Left out for a small model. It may name the fields of `Limits`."""
    properties: Mapping[str, JsonObject]

    def spec(self, limits: Limits, *, brief: bool) -> ToolSpec:
        description = self.summary if brief else f"{self.summary} {self.details.format_map(dict(limits))}"
        schema = {
            "type": "object",
            "properties": {
                name: {key: value for key, value in shape.items() if not (brief and key == "description")}
                for name, shape in self.properties.items()
            },
            "required": [name for name, field in self.input.model_fields.items() if field.is_required()],
        }
        return ToolSpec(self.name, description, schema)


KINDS = (
    Kind(
        "bash",
        inputs.Bash,
        _WRITER,
        "Run a command in a bash shell, and get its output.",
        "The directory, variables and background jobs last from one call to the next. There is no terminal and no "
        "input, so do not start interactive programs. Long output is cut in the middle and saved to a file. A command "
        "is killed after {command_seconds:g} s, unless timeout_ms allows up to {max_command_seconds:g} s. Start a "
        "server or a longer job with `command > log 2>&1 &`: what a job prints after the call returns is discarded.",
        {
            "command": {"type": "string"},
            "restart": {"type": "boolean", "description": "Kill the shell and its jobs, and start a new one."},
            "timeout_ms": {"type": "integer"},
        },
    ),
    Kind(
        "read",
        inputs.Read,
        _READER,
        "Read a file.",
        "Text comes as it is, without line numbers, up to 100,000 bytes at a time. Images (PNG, JPEG, GIF, WebP) and "
        "PDFs are shown as themselves.",
        {
            "file_path": _FILE_PATH,
            "view_range": {
                "type": "array",
                "items": {"type": "integer"},
                "description": "[first, last] line, counting from 1. A last of -1 means the end.",
            },
        },
    ),
    Kind(
        "write",
        inputs.Write,
        _WRITER,
        "Create a file, or replace all of its content.",
        "Missing directories are made. To change part of a file, use edit.",
        {"file_path": _FILE_PATH, "content": {"type": "string"}},
    ),
    Kind(
        "edit",
        inputs.Edit,
        _WRITER,
        "Replace old_string with new_string in a file.",
        "old_string must match exactly, indentation included, and only once unless replace_all is true. The file's "
        "line endings are kept. The result shows the changed lines, so there is no need to read them again.",
        {
            "file_path": _FILE_PATH,
            "old_string": {"type": "string"},
            "new_string": {"type": "string"},
            "replace_all": {"type": "boolean"},
        },
    ),
    Kind(
        "glob",
        inputs.Glob,
        _READER,
        "Find files by name, with a pattern such as **/*.py.",
        "Gives up to 200 paths, newest first. Folders such as .git and node_modules are entered only if named.",
        {
            "pattern": {"type": "string", "description": "May use *, **, ?, [abc] and {a,b}."},
            "path": _SEARCH_PATH,
        },
    ),
    Kind(
        "grep",
        inputs.Grep,
        _READER,
        "Search the text of files for a regular expression.",
        "Gives each matching line as path:line:text. Skips binary files, and folders such as .git and node_modules.",
        {
            "pattern": {"type": "string", "description": "In Python's syntax."},
            "path": _SEARCH_PATH,
            "glob": {"type": "string", "description": "Search only the files that match this, such as *.py."},
            "ignore_case": {"type": "boolean"},
        },
    ),
)


def prompt(backend: Backend, folder: Folder, *, brief: bool) -> str:
    """The same for the whole of a session, since it is part of the cached prefix."""
    workspace = backend.path(folder, "workspace")
    place = "in a Linux sandbox" if backend.isolated else "directly on the user's machine"
    if brief:
        return f"Your tools run {place}. The working directory is {workspace}."
    reach = (
        "Apart from those, your home folder and /tmp, the file system is read-only, and you cannot become root. The "
        "network is reached only through an HTTP proxy, which is set up already and may refuse a host. A variable "
        "that stands for a secret holds a placeholder: use it as you would the secret, over HTTPS."
        if backend.isolated
        else "Nothing isolates you, so leave everything else alone unless you are asked."
    )
    return (
        f"Your shell and file tools run {place}. Work in {workspace}, where the shell starts, and put files that "
        f"are meant for the user in {backend.path(folder, 'outputs')}. {reach} Files last for the whole session, "
        "but running processes may not survive a long pause."
    )
