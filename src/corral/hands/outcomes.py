"""From a guest's result, or the lack of one, to what the model is told and the log remembers."""

from pathlib import PurePosixPath

from corral.domain.blocks import Base64Source, Block, DocumentBlock, ImageBlock, TextBlock
from corral.domain.json import JsonObject
from corral.ports import Call, Outcome
from corral.sandbox.protocol import Result

# The keys of a memo.
COLLECTED = "collected"
DIRECTORY = "directory"
SHELL_ALIVE = "shell_alive"

_AFTERMATH = "The next call gets a new sandbox with the same files, but the shell's variables and processes are lost."


def of(result: Result, call: Call) -> Outcome:
    memo: JsonObject = {COLLECTED: call.id} if call.binding else {}
    if result.shell:
        memo |= {DIRECTORY: result.shell.directory, SHELL_ALIVE: result.shell.alive}
    return Outcome([_block(result)], result.is_error, memo)


def unknown(fate: str) -> Outcome:
    return _lost(
        f"The sandbox {fate} before this call's result was collected, so its outcome is unknown: it may have taken "
        "effect wholly, partly or not at all. Check before you repeat it."
    )


def unanswered(fate: str) -> Outcome:
    return _lost(f"The sandbox {fate} during this call.")


def not_run() -> Outcome:
    return _lost("Not run: the sandbox had to be replaced before this call started. Make the call again.")


def interrupted_with_sandbox() -> Outcome:
    return _lost("Interrupted by the user. The call was killed part-way, along with its sandbox.")


def _lost(text: str) -> Outcome:
    return Outcome([TextBlock(text=f"{text} {_AFTERMATH}")], is_error=True, memo={SHELL_ALIVE: False})


def _block(result: Result) -> Block:
    if not result.media:
        return TextBlock(text=result.text)
    source = Base64Source(media_type=result.media.media_type, data=result.media.data)
    if source.media_type == "application/pdf":
        return DocumentBlock(source=source, title=PurePosixPath(result.text).name[:255])
    return ImageBlock(source=source)
