"""What each page takes for granted, what the model says there, and what has to have happened afterwards.

A scene is named after its page. The blocks that it leaves unread are run after it, so most new pages need none.
"""

import json

from corral.domain.collection import ContextLoad, ResultLoad, StepLoad
from corral.testing import Call
from tests.support.forks import fork
from tests.support.otlp import Collector
from tests.support.receiver import Receiver
from tests.support.server import Session, bash, only, said, wait_for
from tests.support.workdays import CHORES, PROCEDURES

ROUNDED_TO_EVEN = "    return round(net_cents * percent / 100)"
ROUNDED_UP = "    return (net_cents * percent + 50) // 100"
FIX = Call("edit", {"file_path": "tax.py", "old_string": ROUNDED_TO_EVEN, "new_string": ROUNDED_UP})
TESTS = "verify: [python3 -m unittest tests/test_tax.py]"


def readme(reader):
    write = Call("write", {"file_path": "sq.py", "content": "print(sum(i*i for i in range(1,21)))\n"})
    reader.replies["Write sq.py"] = [write, bash("python3 sq.py"), "The sum of the squares of 1 to 20 is 2870."]


def start(reader):
    reader.replies = {"Fix the failing test": [FIX], "Which Python": [bash("python3 -V"), "Python 3."]}
    reader.read(2)
    assert ROUNDED_UP in (reader.shell.cwd / "tax.py").read_text()
    reader.read()
    assert reader.model.requests[-1].results[0].startswith("Python 3.")


def terminal(reader):
    reader.replies["squares of"] = [bash("python3 -c 'print(sum(n*n for n in range(1, 21)))'"), "The sum is 2870."]


def directory(reader):
    reader.replies["Fix the failing test"] = [FIX]
    reader.read(1)
    assert ROUNDED_UP in (reader.shell.cwd / "tax.py").read_text()
    _point_curl_at_the_server(reader)
    reader.read()
    assert "id" in json.loads(reader.output.splitlines()[-1])


def orders(reader):
    reader.replies = {
        "Fix the failing test": [FIX],
        "`vat(250, 5)` returns 12": [FIX],
        "Refunds round": [f"---\n{TESTS}\n---\nRound refunds half up."],
    }
    reader.read(2)
    reader.stand_ins["SESSION"] = reader.shell.json("attach")["session_id"]
    reader.read(1)
    assert {path.stem for path in reader.shell.cwd.glob(".corral/orders/*")} == {"vat", "refunds", "invoices"}
    reader.read()
    assert "100%" in reader.output


def console(reader):
    reader.shell("run", "--name", "orders", "Total the orders")
    reader.read()
    assert "/console/sign-in?" in reader.output


def context(reader):
    goal = {"objective": "Total the orders", "decisions": [{"text": "Amounts are in cents", "status": "settled"}]}
    answer = "The total is 3,126,250 cents. I assumed that VAT is 19%."
    reader.replies = {
        "Total the orders": [Call("update_state", goal), bash("seq 2500 | tee orders.txt"), answer],
        "Tidy up": [bash("rm orders.txt"), "Deleted the orders."],
    }
    reader.summary = "orders.txt has 2,500 orders, which total 3,126,250 cents."
    reader.shell("run", "--name", "orders", "Total the orders")
    reader.read(2)
    reader.stand_ins["sevt_0663725b96f28979b47a7e72"] = reader.shell.json("exclude")[0]["id"]
    reader.read()
    steps = [StepLoad(100, [ResultLoad(f"result {n}", 90, is_error=n == 0, superseded=False)]) for n in range(7)]
    assert reader.names["keep_errors"](ContextLoad(500, 700, steps)).mask == ["result 1"]


def checkpoints(reader):
    reader.replies["Start"] = [bash("git init -q && mkdir src && echo hello > src/a.txt")]
    session_id = reader.shell.json("run", "Start")["session_id"]
    reader.read(1)
    assert "Untracked files" in reader.output
    _point_curl_at_the_server(reader, SESSION=session_id)
    reader.read()
    assert "+hello" in reader.output


def search(reader):
    reader.replies["Look up"] = [bash("""python3 -c '{}["user_id"]' 2>&1 | tail -1""")]
    reader.shell("run", "Look up the user")
    reader.read()
    assert "KeyError: 'user_id'" in reader.output


def skills(reader):
    reader.read()
    assert "invoices" in "".join([reader.model.requests[0].system, *reader.model.requests[0].texts("user")])


def memory(reader):
    reader.replies["Fix the flaky test"] = [bash("echo 'Set TZ=UTC.' > /mnt/memory/team-lessons/lessons.md")]


def learning(reader):
    store = reader.beta.memory_stores.create(name="lessons")
    stale = "- Python is `python2` here.\n- Use python3.\n- Use python3.\n"
    reader.beta.memory_stores.memories.create(store.id, path="/lessons.md", content=stale)
    reader.replies["Which Python"] = [bash("python3 --version")]
    session_id = reader.shell.json("run", "--memory", "lessons", "Which Python is there?")["session_id"]
    (call,) = reader.beta.sessions.events.list(session_id, types=["agent.tool_use"])
    lesson = {"path": "/lessons.md", "content": f"- Python is `python3`. [{call.id}]\n"}
    reading = [Call("read_session", {"session_id": session_id}), Call("read_memory", {"path": "/lessons.md"})]
    reader.model.script, script = [reading, Call("write_memory", lesson), "Tidied."], reader.model.script
    reader.read(1)

    reader.model.script, (wordings, steps) = script, PROCEDURES["release"]
    releases = {text: [step.format(n=4) for step in steps] for text in wordings[:3]}
    asking = {"type": "agent_toolset_20260401", "default_config": {"permission_policy": {"type": "always_ask"}}}
    agent = reader.beta.agents.create(name="coder", model="scripted", tools=[asking])  # So none of its calls runs.
    environment = reader.beta.environments.create(name="scratch")
    for text, lines in (releases | {text: [line] for text, line in CHORES[:4]}).items():
        reader.replies[text] = [list(map(bash, lines))]
        Session(reader, reader.beta.sessions.create(agent=agent.id, environment_id=environment.id).id).turn(text)
    reader.read(1)

    reader.shell("run", "Use MySQL for the jobs.")
    reader.shell("run", "-c", "Actually, use SQLite.")
    reader.shell("run", "-c", "No, use Redis.")
    reader.summary = "- Use Redis for the jobs."


def network(reader):
    reader.origin.pages["/status"] = (200, {}, b"All is well.")
    reader.replies["Summarise"] = [bash(f"curl -s {reader.origin.url}/status")]
    reader.read()
    assert reader.model.requests[-1].results == ["All is well."] and "allowed" in reader.output


def vaults(reader):
    reader.names["token"] = token = "a-made-up-token"
    reader.shell = reader.shell.setting(GITHUB_TOKEN=token)
    reader.replies["List my open"] = [bash("echo $GITHUB_TOKEN")]
    reader.read()
    (placeholder,) = reader.model.requests[-1].results
    assert placeholder.strip() not in ("", token, "(no output)")
    assert (reader.home / "data/sealing.key.retired").exists()


def files(reader):
    reader.names["token"] = "a-made-up-token"
    reader.stand_ins["https://git.example.com/team/books"] = reader.origin.repository("books", "a-made-up-token")
    for name in ("sales.csv", "budget.xlsx"):
        reader.shell.write(name, f"{name}\n")
    reader.replies = {
        "Add up": [bash("cat /mnt/session/uploads/sales.csv books/version > /mnt/session/outputs/sum.txt")],
        "Compare": [bash("cat /mnt/session/uploads/* > /mnt/session/outputs/both.txt")],
    }
    reader.read(1)
    reader.session().turn("Add up the sales.")
    reader.read()
    assert (reader.shell.cwd / "sum.txt").read_text() == "sales.csv\n1\n"
    assert (reader.shell.cwd / "report/both.txt").read_text() == "budget.xlsx\nsales.csv\n"


def web(reader):
    reader.read()
    reader.beta.agents.create(name="researcher", model="scripted", tools=reader.names["tools"])


def workers(reader):
    reader.read(1)
    reader.stand_ins["/srv/agent"] = reader.shell.cwd
    program = reader.localised(reader.unread.pop(0).text)  # It runs until it is killed.
    given = {
        "url": str(reader.client.base_url),
        "key": reader.names["key"],
        "environment_id": reader.names["office"].id,
    }
    worker = fork(reader.shell.env, exec, program, given)
    reader.stack.callback(worker.join)
    reader.stack.callback(worker.kill)
    reader.read()
    reader.replies["Look"] = [bash("ls", hand="db")]
    reader.session().send("Look around the office.")
    (result,) = wait_for(lambda: only(reader.session().history(), "user.tool_result"))
    assert "tax.py" in said(result)


def teams(reader):
    reader.model.script = ["Written.", Call("submit_verdict", {"result": "satisfied", "explanation": "It is."}), "So."]
    reader.read()
    reader.session().settle()
    assert [each.result for each in reader.session().get().outcome_evaluations] == ["satisfied"]


def schedules(reader):
    reader.shell.write(".corral/orders/triage.md", f"---\n{TESTS}\n---\nTriage the failing test.")
    reader.replies["Triage"] = [FIX]
    reader.read(1)
    assert "verified" in reader.output
    reader.read()
    assert [session.id for session in reader.names["sessions"]] == [reader.names["run"].session_id]


def webhooks(reader):
    receiver = reader.stack.enter_context(Receiver())
    reader.stand_ins["https://hooks.example.com"] = receiver.url
    reader.read(1)
    reader.session().turn("Hello.")
    (request,) = wait_for(lambda: receiver.at("/corral"))
    reader.names |= {"body": request.body, "headers": request.headers}
    assert reader.names.pop("session").id == request.data["session_id"]
    reader.read()
    assert reader.names["session"].status == "idle"


def testing(reader):
    reader.read()
    reader.names["provider"] = reader.model
    reader.model.script = reader.names["overloaded_twice"]
    assert reader.shell("run", "Hello.").stdout == "Done.\n" and len(reader.model.requests) == 3


def keys(reader):
    reader.read()
    active = [key["name"] for key in reader.shell.json("keys", "ls")]
    assert "dashboard" in active and "laptop" not in active


def telemetry(reader):
    collector = reader.stack.enter_context(Collector())
    reader.stand_ins["http://localhost:4318"] = collector.url
    reader.shell = reader.shell.setting(OTEL_BSP_SCHEDULE_DELAY="10")
    reader.read()
    reader.shell("run", "Hello.")
    wait_for(lambda: any(span.name == "chat scripted" for span in collector.spans))


def data(reader, postgres, s3):
    backup, restored = reader.home / "backup.zip", reader.home / "restored"
    reader.replies["Fix"] = [bash("echo fixed > tax.py")]
    reader.shell("run", "--name", "fix-vat", "Fix the VAT.")
    reader.shell = reader.shell.setting(**s3.environ)
    reader.stand_ins = {
        "BACKUP": backup,
        "/var/backups/corral": backup,
        "/var/lib/corral": restored,
        "/safe": reader.home / "data",
        "postgresql://corral@db.example.com/corral": postgres.new_database(),
        "s3://bucket/prefix": s3.new_place(),
    }
    reader.read(2)
    reader.shell("down")
    reader.read()
    assert reader.output.strip() == "echo fixed > tax.py"


def context_benchmark(reader):
    reader.shell("run", "--name", "migration", "Migrate the database.")
    reader.read()
    assert reader.output.count("small-model") == 2


def _point_curl_at_the_server(reader, **more):
    address = {"CORRAL_URL": reader.shell.server()["url"], "CORRAL_API_KEY": reader.shell.key()}
    reader.shell = reader.shell.setting(**address, **more)
