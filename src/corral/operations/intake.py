"""Turns what a client posted into events. This is the part of sending that does I/O, so it comes first."""

import asyncio
from collections.abc import Sequence

from corral.blobs.media import stow
from corral.domain import events
from corral.domain.blocks import BlobSource, Block, DocumentBlock, FileSource, ImageBlock, TextBlock, UrlSource
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.inputs import DefineOutcomeParams, InputParams, SystemMessageParams
from corral.domain.events.session import MediaProblem, RetryStatus, SessionError
from corral.domain.ids import new_event_id
from corral.domain.resources.outcomes import FileRubric
from corral.operations.sources import DOWNLOAD_SECONDS, NotDownloaded, Sources

MOST_NAMED_SOURCES = 100

_BEFORE_A_SYSTEM_MESSAGE = ("user.message", "user.custom_tool_result", "user.tool_result")


async def take_in(sources: Sources, workspace_id: str, batch: Sequence[InputParams]) -> list[Event]:
    """The batch's events, and a `SessionError` for each URL that could not be downloaded."""
    for index, params in enumerate(batch):
        _check(params, index, batch)
    named = [source for params in batch for source in _sources(params) if isinstance(source, FileSource | UrlSource)]
    if len(named) > MOST_NAMED_SOURCES:
        raise Invalid(f"events: at most {MOST_NAMED_SOURCES} blocks in a request may have a file or url source")
    deadline = asyncio.get_running_loop().time() + DOWNLOAD_SECONDS
    taken: list[Event] = []
    for params in batch:
        fields = {name: value for name, value in params if value is not None}
        fields["id"] = new_event_id()
        if isinstance(rubric := fields.get("rubric"), FileRubric):
            fields["rubric"] = await sources.rubric(workspace_id, rubric)
        if "content" in fields:
            fields["content"] = content = await stow(sources.blobs, workspace_id, fields["content"])
            for index, block in enumerate(content):
                try:
                    content[index] = await sources.resolve(workspace_id, block, deadline)
                except NotDownloaded as error:
                    content[index] = TextBlock(text=f"[Left out: {error.message}]")
                    taken.append(_not_downloaded(error, fields["id"], index))
        taken.append(events.parse(fields))
    return taken


def _not_downloaded(error: NotDownloaded, event_id: str, index: int) -> SessionError:
    retrying = RetryStatus(type="retrying")
    problem = MediaProblem(event_id=event_id, content_index=index, message=error.message, retry_status=retrying)
    return SessionError(error=problem)


def _sources(params: InputParams) -> list[object]:
    blocks: Sequence[Block] = getattr(params, "content", None) or ()
    return [block.source for block in blocks if isinstance(block, ImageBlock | DocumentBlock)]


def _check(params: InputParams, index: int, batch: Sequence[InputParams]) -> None:
    if isinstance(params, DefineOutcomeParams) and any(earlier.type == params.type for earlier in batch[:index]):
        raise Invalid(f"events.{index}: a session works on one outcome at a time")
    if isinstance(params, SystemMessageParams) and (
        not 0 < index == len(batch) - 1 or batch[index - 1].type not in _BEFORE_A_SYSTEM_MESSAGE
    ):
        raise Invalid(f"events.{index}: system.message must come last, directly after a message or a tool result")
    if any(isinstance(source, BlobSource) for source in _sources(params)):
        raise Invalid(f"events.{index}: a blob source is Corral's own. Use a base64, file or url source.")
