"""A CSV file and a workbook go in, and a report with a chart comes out, through the official SDK.

bin/corral serve                         # shows an API key on its first start
CORRAL_API_KEY=... .venv/bin/python examples/financial_analyst/main.py [MODEL]

The report is saved in ./report. This program needs the `anthropic` and `openpyxl` packages.
"""

import os
import sys
from pathlib import Path

import anthropic
import books

SYSTEM = "You are a financial analyst. Compute every figure with Python. openpyxl and matplotlib are installed."
TASK = (
    "Compare this year's sales with the budget, by region and month, and say where and when we fell behind. "
    "Write report.md, with a chart that it shows from a file beside it, in the outputs folder."
)

client = anthropic.Anthropic(
    base_url=os.environ.get("CORRAL_URL", "http://127.0.0.1:8420"), api_key=os.environ["CORRAL_API_KEY"]
)
model = sys.argv[1] if sys.argv[1:] else client.get("/v1/server", cast_to=dict[str, object])["default_model"] or "local"

# The books stay in: the sandbox can reach the package registries and no other host.
environment = client.beta.environments.create(
    name="analysis",
    config={
        "type": "cloud",
        "packages": {"pip": ["openpyxl", "matplotlib"]},
        "networking": {"type": "limited", "allow_package_managers": True},
    },
)
agent = client.beta.agents.create(
    name="financial analyst", model=model, system=SYSTEM, tools=[{"type": "agent_toolset_20260401"}]
)
uploads = [
    client.beta.files.upload(file=("sales.csv", books.sales())),
    client.beta.files.upload(file=("budget.xlsx", books.budget())),
]
session = client.beta.sessions.create(
    agent=agent.id,
    environment_id=environment.id,
    resources=[{"type": "file", "file_id": file.id, "mount_path": file.filename} for file in uploads],
)

with client.beta.sessions.events.stream(session.id) as stream:
    client.beta.sessions.events.send(
        session.id, events=[{"type": "user.message", "content": [{"type": "text", "text": TASK}]}]
    )
    for event in stream:
        if event.type == "agent.message":
            print(*(block.text for block in event.content))
        elif event.type == "agent.tool_use":
            print(f"[{event.name}]", file=sys.stderr)
        elif event.type == "session.error":
            print(event.error.message, file=sys.stderr)
        elif event.type == "session.status_idle":
            break

# The session's copies of the two inputs are listed as well, but only outputs can be downloaded.
outputs = [file for file in client.beta.files.list(scope_id=session.id) if file.downloadable]
if not outputs:
    sys.exit("The agent wrote no report.")
Path("report").mkdir(exist_ok=True)
for file in outputs:
    client.beta.files.download(file.id).write_to_file(path := Path("report", file.filename))
    print(f"Saved {path}")
