import json

from corral.testing import plan
from tests.support.server import bash


def test_grep_shows_the_matching_lines_or_else_the_closest_events(cli):
    deep = "seq 1 900; printf '%0300d' 0; echo \" Key$(echo Error): a.b[0]\"; seq 901 2000"
    cli("run", plan(bash("echo unrelated"), bash(deep), "The invoices were rounded."))

    shown = cli("log", "--grep", "yerror: A.B[").stdout
    assert shown.split()[0] == "3" and "KeyError: a.b[0]" in shown
    assert "unrelated" not in shown and "│ 2000" not in shown
    assert "│ 1500" in cli("log", "--grep", "keyerror", "--full").stdout
    assert cli("log", "--grep", "keyerror", "--errors").stdout == ""
    events = map(json.loads, cli("log", "--grep", "keyerror", "--json").stdout.splitlines())
    assert [event["type"] for event in events] == ["agent.tool_result"]

    missed = cli("log", "--grep", "rounding an invoice")
    assert missed.stdout == "" and "No step has that text" in missed.stderr
    assert "agent.message\n    The invoices were rounded." in missed.stderr
