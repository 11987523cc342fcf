from corral.brain.typed_tool import arguments
from corral.context import handoff, tokens
from corral.domain.blocks import TextBlock
from corral.domain.events.context import StateUpdated
from corral.domain.goal import GoalState
from corral.features.context_tools.base import CHANGES_CONTEXT, ContextTool
from corral.ports import Call, Outcome

SHARE_OF_BUDGET = 0.15


class UpdateState(ContextTool):
    name = "update_state"
    summary = "Save notes on a long task."
    details = (
        "Old steps leave your context, but this state stays word for word. Update it when something is decided, "
        "ruled out or corrected. A field that you give is replaced whole, and the others are kept."
    )
    shape = GoalState
    conduct = CHANGES_CONTEXT

    async def run(self, call: Call) -> Outcome:
        transcript, given = self.pictures.current(call.scope), arguments(call, GoalState)
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        state = (transcript.goal or GoalState()).model_copy(update=changes)
        recap, setup = handoff.recap(state), transcript.setup
        assert recap and setup
        if (size := tokens.of_text(recap.text)) > (most := int(setup.budget * SHARE_OF_BUDGET)):
            return Outcome.error(f"Not saved: the state would take {size:,} tokens, and may take {most:,}. Shorten it.")
        return Outcome([TextBlock(text="Saved.")], events=[StateUpdated(state=state)])
