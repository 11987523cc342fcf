"""What the two web tools have in common."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable

from corral.domain.blocks import Block
from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import CorralError
from corral.domain.messages import ToolSpec
from corral.domain.resources.tools import PermissionPolicy
from corral.domain.scope import Scope
from corral.domain.standing import web_request
from corral.egress import Scrubber
from corral.ports import Call, Outcome, Tool

Secrets = Callable[[Scope], Awaitable[Iterable[str]]]


class WebTool(Tool):
    """A sandbox can have a secret written where a web tool reads it, so results are scrubbed as the proxy's are."""

    conduct = Conduct(recovery=Recovery.REPEATABLE)

    def __init__(self, spec: ToolSpec, permission: PermissionPolicy, secrets: Secrets, price: float = 0) -> None:
        self.spec, self.permission, self._secrets, self._price = spec, permission, secrets, price

    async def run(self, call: Call) -> Outcome:
        scrubber = Scrubber(await self._secrets(call.scope))
        try:
            return Outcome(await self.answer(call, scrubber), memo=web_request(self.spec.name, self._price))
        except CorralError as error:
            return Outcome.error(scrubber.text(error.message))

    @abstractmethod
    async def answer(self, call: Call, scrubber: Scrubber) -> list[Block]: ...
