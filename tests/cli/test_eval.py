from corral.testing import plan
from tests.support.server import bash


def test_a_session_is_replayed_under_other_policies_and_profiles_without_a_model(cli, model):
    noisy = [bash(f"seq {number} 400") for number in range(12)]
    first, last = bash("seq 150; echo far$(echo _away); seq 150"), bash("echo far_away")
    session_id = cli.json("run", plan(first, *noisy, last, "Done."))["session_id"]
    asked = len(model.requests)

    replays = cli.json("eval", "--replay", session_id, "--budget-tokens", "7000")
    by_policy = {replay["policy"]: replay for replay in replays}
    assert list(by_policy) == ["tiered", "full", "recent", "summary", "retrieval"]
    assert {(replay["requests"], replay["refused"]) for replay in replays} == {(15, 0)}
    assert by_policy["full"]["peak_tokens"] > 7000 >= by_policy["retrieval"]["peak_tokens"]
    assert by_policy["summary"]["summary_calls"] and by_policy["recent"]["cost_usd"] > 0

    shown = cli("eval", "--replay", session_id, "-m", "scripted, scripted-chat", "--policy", "recent")
    assert [line.split()[:2] for line in shown.stdout.splitlines()] == [
        ["MODEL", "POLICY"],
        ["scripted", "recent"],
        ["scripted-chat", "recent"],
    ]
    assert "never outgrew a budget" in shown.stderr and len(model.requests) == asked


def test_an_empty_name_in_a_list_is_a_usage_error(cli):
    assert "--policy takes names" in cli("eval", "--replay", "any", "--policy", "a,,b", code=2).stderr
