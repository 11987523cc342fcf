"""The events of a thread that no server ran."""

from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.events.calls import CallPlan, ToolUse
from corral.domain.events.inputs import UserMessage
from corral.domain.events.model import AgentMessage, ContextConfigured, RequestEnd, Requester, RequestStart, Setup
from corral.domain.profile import Profile

UNLIMITED = Profile(id="scripted", context_window=2**30, max_output_tokens=8192)

_CONDUCT = Conduct(recovery=Recovery.REPEATABLE)


def configured(system, policy="full", budget=2**29):
    return ContextConfigured(setup=Setup(profile=UNLIMITED, system=system, tools=(), policy=policy, budget=budget))


def told(text):
    return UserMessage(content=[TextBlock(text=text)])


def step(text, tool=None, given=None, result="", failed=False):
    """A request with its reply and, if that has a call, the call's result."""
    start = RequestStart(private=Requester(epoch=1))
    said = [AgentMessage(content=[TextBlock(text=text)])] if text.strip() else []
    end = RequestEnd(model_request_start_id=start.id)
    if tool is None:
        return [start, *said, end]
    use = ToolUse(name=tool, input=given, evaluated_permission="allow", private=CallPlan(tool=tool, conduct=_CONDUCT))
    return [start, *said, use, end, use.result(content=[TextBlock(text=result or "(no output)")], is_error=failed)]
