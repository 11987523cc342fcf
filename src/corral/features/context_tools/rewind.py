from typing import Annotated

from pydantic import Field

from corral.brain.typed_tool import arguments
from corral.domain.blocks import TextBlock
from corral.domain.events.context import BranchDropped
from corral.domain.wire import Wire
from corral.features.context_tools.base import CHANGES_CONTEXT, ContextTool
from corral.ports import Call, Outcome


class DeadEnd(Wire):
    steps: Annotated[int, Field(ge=1, description="How many of your replies before this one to drop.")]
    note: Annotated[str, Field(min_length=1, max_length=4000, description="What you tried, and what you learned.")]


class Rewind(ContextTool):
    name = "rewind"
    summary = "Drop your latest steps from your context when they were a dead end, and keep only a note."
    details = "Files are not restored, so undo your changes first. Make no other call in the same reply."
    shape = DeadEnd
    conduct = CHANGES_CONTEXT

    async def run(self, call: Call) -> Outcome:
        transcript, wish = self.pictures.current(call.scope), arguments(call, DeadEnd)
        if transcript.open_step and len(transcript.open_step.calls) > 1:
            return Outcome.error("Not rewound: the other results of this reply would be lost. Call rewind alone.")
        if wish.steps > (in_view := len(transcript.window.steps())):
            return Outcome.error(f"Not rewound: only {in_view} of your steps are in view.")
        return Outcome([TextBlock(text="Rewound.")], events=[BranchDropped(steps=wish.steps, note=wish.note)])
