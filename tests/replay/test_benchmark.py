import json

import pytest

from benchmarks._closed_loop import read_pointer, read_value
from benchmarks._paired import difference
from benchmarks._recordings import Unreadable, runs_in
from benchmarks.context import beating_tiered, closed_loop, played


def test_in_a_short_closed_loop_pins_are_kept_and_every_need_is_accounted_for():
    rows = {name: row for name, (row,) in closed_loop(steps=60, budget=10_000, seeds=1).items()}
    for row in rows.values():
        assert row["pins kept %"] == 100
        assert sum(row[f"{how} %"] for how in ("in view", "recalled", "read again", "stale")) == pytest.approx(100)
    assert rows["full"]["in view %"] == 100 and rows["full"]["stale %"] == 0
    assert rows["tiered"]["recalled %"] and rows["recent"]["read again %"] and not rows["recent"]["recalled %"]


def test_the_agent_believes_a_pin_and_otherwise_the_last_statement():
    old, new = "setting_0001 = v_00000000", "setting_0001 = v_11111111"
    assert read_value([old, new], "setting_0001") == "v_11111111"
    assert read_value([f"<pinned>\n{old}\n</pinned>", new], "setting_0001") == "v_00000000"
    assert read_value([old], "setting_0002") is None


@pytest.mark.parametrize(
    "texts",
    [
        ["conf/a.conf", "[900 tokens out of view: recall sevt_1]"],
        ["- /workspace/conf/a.conf [sevt_1]\n- /workspace/conf/b.conf [sevt_2]"],
        ["[sevt_1] read\nfile_path: conf/a.conf"],
    ],
)
def test_the_agent_follows_a_stub_a_listed_file_or_a_hit(texts):
    assert read_pointer(texts, "a") == "sevt_1" and read_pointer(texts, "c") is None


def test_both_formats_of_recording_are_read(tmp_path):
    view = "Look.\n<function=str_replace_editor>\n<parameter=command>view</parameter>\n<parameter=path>a.py</parameter>"
    edit = "<function=bash>\n<parameter=command>grep some_name</parameter>\n</function>"
    messages = [{"content": text} for text in ("System.", "Task.", view + "\n</function>", "def some_name", edit)]
    (tmp_path / "a.JSON").write_text("\ufeff" + json.dumps([{"messages": messages}]))
    calls = [
        {"timestamp": 2, "input": "Task.<returncode>1</returncode> no some_name", "output": "```bash\nsome_name\n```"},
        {"timestamp": 1, "input": "Task.", "output": "Try.\n```bash\nmake\n```"},
    ]
    (tmp_path / "b.jsonl").write_bytes("\r\n".join(map(json.dumps, calls)).encode())
    smith, mini = runs_in(tmp_path)
    assert (smith[4].name, smith[4].input) == ("read", {"file_path": "a.py"}) and mini[6].is_error
    assert [played(run, "full", 10**6).every_use.in_view for run in (smith, mini)] == [1, 1]


def test_a_folder_without_runs_and_a_file_in_another_format_are_named(tmp_path):
    with pytest.raises(Unreadable, match="no runs in"):
        runs_in(tmp_path)
    (tmp_path / "other.json").write_text('{"a": 1}')
    with pytest.raises(Unreadable, match=r"other\.json is not in the format of SWE-smith"):
        runs_in(tmp_path)


def test_differences_are_paired_by_run():
    assert difference([11, 22, 33], [10, 20, 30]) == (2, pytest.approx(2.48, abs=0.01))
    assert difference([3], [1]) == (2, None)


def test_only_a_policy_that_is_both_cheaper_and_better_beats_tiered():
    figures = {"tiered": (90, 80), "cheap": (80, 70), "dear": (95, 90), "both": (91, 79), "full": (100, 1)}
    rows = {name: [{"in view %": kept, "cost %": cost}] for name, (kept, cost) in figures.items()}
    assert beating_tiered(rows) == ["both"]
