"""Turns what a client posted into events. This is the part of sending that does I/O, so it comes first."""

from collections.abc import Sequence

from corral.blobs import Blobs
from corral.blobs.media import stow
from corral.domain import events
from corral.domain.blocks import Block, DocumentBlock, ImageBlock
from corral.domain.errors import Invalid, Unsupported
from corral.domain.events import Event
from corral.domain.events.inputs import DefineOutcomeParams, InputParams, SystemMessageParams, WorkerResultParams

_BEFORE_A_SYSTEM_MESSAGE = ("user.message", "user.custom_tool_result")


async def take_in(blobs: Blobs, workspace_id: str, batch: Sequence[InputParams]) -> list[Event]:
    for index, params in enumerate(batch):
        _check(params, index, batch)
    taken = []
    for params in batch:
        fields = {name: value for name, value in params if value is not None}
        if "content" in fields:
            fields["content"] = await stow(blobs, workspace_id, fields["content"])
        taken.append(events.parse(fields))
    return taken


def _check(params: InputParams, index: int, batch: Sequence[InputParams]) -> None:
    if isinstance(params, DefineOutcomeParams):
        raise Unsupported("user.define_outcome")
    if isinstance(params, WorkerResultParams):
        raise Invalid(f"events.{index}: user.tool_result is only for self-hosted environments")
    if isinstance(params, SystemMessageParams) and (
        not 0 < index == len(batch) - 1 or batch[index - 1].type not in _BEFORE_A_SYSTEM_MESSAGE
    ):
        raise Invalid(f"events.{index}: system.message must come last, directly after a message or a tool result")
    blocks: Sequence[Block] = getattr(params, "content", None) or ()
    for block in blocks:
        if isinstance(block, ImageBlock | DocumentBlock) and block.source.type not in ("base64", "text"):
            raise Unsupported(f"{block.type} blocks with a {block.source.type} source; send the data as base64")
