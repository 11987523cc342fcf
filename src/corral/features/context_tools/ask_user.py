from corral.brain.typed_tool import arguments
from corral.domain.blocks import TextBlock
from corral.domain.events.context import QuestionAsked, Words
from corral.domain.events.model import AgentMessage
from corral.domain.wire import Wire
from corral.features.context_tools.base import CHANGES_CONTEXT, ContextTool
from corral.ports import Call, Outcome


class Question(Wire):
    question: Words


class AskUser(ContextTool):
    name = "ask_user"
    summary = "Ask the user a question, and wait for the answer."
    details = "Use it when the task is ambiguous or your sources conflict, and a wrong guess would be costly."
    shape = Question
    conduct = CHANGES_CONTEXT

    async def run(self, call: Call) -> Outcome:
        question = AgentMessage(content=[TextBlock(text=arguments(call, Question).question)])
        return Outcome([TextBlock(text="Asked. The user's answer follows.")], events=[question, QuestionAsked()])
