from corral.testing import Call, plan


def order(command):
    objective = plan(Call("bash", {"command": command}), "Done.")
    return f"---\ninputs: {{file: a}}\nverify: ['test -f \"$INPUT_FILE\"']\n---\n{objective}\n"


def test_an_order_is_scheduled_tried_replaced_and_removed(cli):
    cli.write("project/seed", "1")
    cli.write("leap.md", order("cp seed b"))
    add = ("schedule", "add", "leap.md", "-C", "project", "--set", "file=b")
    added = cli.setting(TZ="Asia/Tokyo").json(*add, "--cron", "0 3 29 2 *")
    assert (added["name"], added["timezone"], added["next_run_at"][5:16]) == ("leap", "Asia/Tokyo", "02-28T18:00")

    cli.write("leap.md", order("sleep 600"))
    tried = cli("schedule", "run", "leap.md")
    assert "leap.md has changed" in tried.stderr
    assert "Receipt" in tried.stderr
    assert "Verified" in tried.stderr
    assert "verified" in cli("schedule", "ls").stdout
    cli("rm")  # The run is this directory's latest session, and takes nothing of the schedule's with it.

    first = cli.api("GET", f"/v1/deployments/{added['id']}")
    assert cli.api("GET", f"/v1/environments/{first['environment_id']}")["name"] == "schedule"
    replaced = cli.json(*add)
    assert (replaced["id"], replaced["next_run_at"]) == (added["id"], added["next_run_at"])
    going = cli.json("schedule", "run", "leap", "--detach")["session_id"]
    assert cli.api("POST", f"/v1/deployments/{added['id']}/run")["error"]["message"].endswith("is still running.")
    assert [run["status"] for run in cli.json("schedule", "ls", "leap")][:2] == ["skipped", "running"]

    cli.api("POST", f"/v1/sessions/{going}/events", events=[{"type": "user.interrupt"}])
    cli("schedule", "rm", "leap.md")
    assert cli.api("GET", "/v1/deployments")["data"] == []
