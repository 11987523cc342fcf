"""What the context tools have in common."""

from corral.brain.pictures import Pictures
from corral.brain.typed_tool import TypedTool
from corral.domain.calls import Conduct, Recovery

CHANGES_CONTEXT = Conduct(recovery=Recovery.TRANSACTIONAL, lane="context", writes=True)


class ContextTool(TypedTool):
    def __init__(self, pictures: Pictures) -> None:
        self.pictures = pictures
