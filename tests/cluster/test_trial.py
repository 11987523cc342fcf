from types import SimpleNamespace

from benchmarks._cluster.checker import check


def test_the_checker_sees_each_kind_of_fault():
    call = {"id": "call", "type": "agent.tool_use", "input": {"command": "curl effects.test/s/0"}}
    result = {"id": "result", "type": "agent.tool_result", "tool_use_id": "call", "is_error": False, "content": []}
    idle = {"id": "idle", "type": "session.status_idle", "stop_reason": {"type": "end_turn"}}

    def faults(history=(call, result, idle), streamed=("call", "result", "idle"), effects=1):
        found = check([SimpleNamespace(acknowledged=["call"], streamed=list(streamed))], [history], {"/s/0": effects})
        return found.lost, found.doubled, found.stuck, found.gaps

    assert faults() == (0, 0, 0, 0)
    assert faults(effects=0) == (1, 0, 0, 0) and faults(effects=2) == (0, 1, 0, 0)
    assert faults(history=(call, result), streamed=("call", "result")) == (0, 0, 1, 0)
    assert faults(streamed=("call", "idle")) == (0, 0, 0, 1)
    assert faults(streamed=("call", "result", "idle", "gone"))[0] == 1
