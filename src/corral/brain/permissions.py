"""Logs a call together with the decision on whether it may run."""

from collections.abc import Mapping

from corral.brain import choosing
from corral.domain.calls import Conduct, Recovery
from corral.domain.events.calls import ByJudge, ByPolicy, CallPlan, Judgement, ToolUse, Use
from corral.domain.hands import is_of_further_hand
from corral.domain.messages import ToolCall
from corral.ports import Tool

UNDECIDED = ByJudge(evaluated_permission=Judgement(type="ask", reason_code="indeterminate"))
"""How a call under the `auto` policy stands until its judge says otherwise."""

_NEVER_RUNS = Conduct(recovery=Recovery.REPEATABLE)


def logged(call: ToolCall, tools: Mapping[str, Tool], *, keep_id: bool) -> Use:
    tool = tools.get(call.name)
    provider_id = call.id if keep_id else None
    if tool is None or is_of_further_hand(call.name):
        names = ", ".join(name for name in tools if not is_of_further_hand(name))
        refusal = f"There is no tool named {call.name!r}. The tools are: {names or 'none'}."
        plan = CallPlan(tool=call.name, conduct=_NEVER_RUNS, provider_id=provider_id, refusal=refusal)
        return ToolUse(name=call.name, input=call.input, evaluated_permission="deny", private=plan)
    hand, conduct, no_such_hand = choosing.chosen(call.name, call.input, tools)
    if fault := call.fault or no_such_hand:
        plan = CallPlan(tool=call.name, conduct=_NEVER_RUNS, provider_id=provider_id, refusal=fault)
        return tool.use(input=call.input, evaluated_permission="deny", private=plan)
    plan = CallPlan(tool=call.name, conduct=conduct, provider_id=provider_id, hand=hand)
    policy = tool.permission.type
    evaluation = UNDECIDED if policy == "auto" else ByPolicy(type=policy)
    permission = "allow" if policy == "always_allow" else "ask"
    return tool.use(input=call.input, evaluated_permission=permission, evaluation=evaluation, private=plan)
