"""Tool calls and their results. Each kind of tool has its own pair of events."""

from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import Field

from corral.domain.blocks import Block
from corral.domain.calls import Conduct, Recovery
from corral.domain.events.base import Event
from corral.domain.hands import on_hand
from corral.domain.json import JsonObject
from corral.domain.wire import Wire

Permission = Literal["allow", "ask", "deny"]


class ByPolicy(Wire):
    type: Literal["always_allow", "always_ask"]


class Judgement(Wire):
    type: Permission
    reason_code: Literal["high_risk", "indeterminate"] | None = Field(default=None, exclude_if=lambda code: not code)


class ByJudge(Wire):
    type: Literal["auto"] = "auto"
    evaluated_permission: Judgement


class CallPlan(Wire):
    """Settled when the call is logged, so that recovery does not depend on the tools that a later brain has."""

    tool: str
    """The name by which the model knows the tool."""
    conduct: Conduct
    provider_id: str | None = None
    """The model's own id for the call, kept where signed reasoning may cover it."""
    refusal: str | None = None
    hand: str | None = Field(default=None, exclude_if=lambda hand: hand is None)
    """Set if the tool runs on several."""

    @property
    def runner(self) -> str:
        """The name by which its toolset knows the tool."""
        return on_hand(self.tool, self.hand)


class Result(Event):
    content: list[Block] = Field(default_factory=list)
    is_error: bool = False
    private: JsonObject = Field(default_factory=dict, exclude=True)
    """The tool's memo."""


class Use(Event):
    name: str
    input: JsonObject
    evaluated_permission: Permission
    evaluation: Annotated[ByPolicy | ByJudge, Field(discriminator="type")] | None = None
    session_thread_id: str | None = None
    private: CallPlan = Field(exclude=True)

    @property
    def needs_client(self) -> bool:
        permission = self.evaluated_permission
        return permission == "ask" or (permission == "allow" and self.private.conduct.recovery is Recovery.CLIENT)

    @property
    def arguments(self) -> JsonObject:
        """The input without the choice of hand."""
        return {name: value for name, value in self.input.items() if name != "hand" or not self.private.hand}

    @abstractmethod
    def result(self, **fields: Any) -> Result: ...


class ToolResult(Result):
    type: Literal["agent.tool_result"] = "agent.tool_result"
    tool_use_id: str

    @property
    def refers_to(self) -> str:
        return self.tool_use_id


class WorkerResult(Result):
    """A worker's answer. The server writes one itself for a call that is denied, interrupted or lost."""

    type: Literal["user.tool_result"] = "user.tool_result"
    tool_use_id: str
    session_thread_id: str | None = None

    @property
    def refers_to(self) -> str:
        return self.tool_use_id


class ToolUse(Use):
    type: Literal["agent.tool_use"] = "agent.tool_use"

    def result(self, **fields: Any) -> Result:
        return (WorkerResult if self.private.conduct.worker else ToolResult)(tool_use_id=self.id, **fields)


class McpToolResult(Result):
    type: Literal["agent.mcp_tool_result"] = "agent.mcp_tool_result"
    mcp_tool_use_id: str

    @property
    def refers_to(self) -> str:
        return self.mcp_tool_use_id


class McpToolUse(Use):
    """`name` is the server's own name for the tool."""

    type: Literal["agent.mcp_tool_use"] = "agent.mcp_tool_use"
    mcp_server_name: str

    def result(self, **fields: Any) -> Result:
        return McpToolResult(mcp_tool_use_id=self.id, **fields)


class CustomToolResult(Result):
    """The client's answer. The brain writes one itself for a call that is denied or interrupted."""

    type: Literal["user.custom_tool_result"] = "user.custom_tool_result"
    custom_tool_use_id: str
    session_thread_id: str | None = None

    @property
    def refers_to(self) -> str:
        return self.custom_tool_use_id


class CustomToolUse(Use):
    type: Literal["agent.custom_tool_use"] = "agent.custom_tool_use"

    def result(self, **fields: Any) -> Result:
        return CustomToolResult(custom_tool_use_id=self.id, **fields)


class ContextToolResult(Result):
    type: Literal["corral.tool_result"] = "corral.tool_result"
    tool_use_id: str

    @property
    def refers_to(self) -> str:
        return self.tool_use_id


class ContextToolUse(Use):
    """A call to one of Corral's own tools, which stock clients do not know."""

    type: Literal["corral.tool_use"] = "corral.tool_use"

    def result(self, **fields: Any) -> Result:
        return ContextToolResult(tool_use_id=self.id, **fields)


class CallBound(Event):
    """From here on the call may have started, and `binding` names the only hand that can say."""

    type: Literal["corral.call_bound"] = "corral.call_bound"
    tool_use_id: str
    binding: str
    epoch: int
