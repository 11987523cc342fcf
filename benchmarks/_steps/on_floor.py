"""The least that a durable agent can do in a step: one HTTP request, two synced commits and one bash."""

import itertools
import json
import sqlite3
import subprocess
import sys

import httpx2

model_url, database = sys.argv[1:]
log = sqlite3.connect(database, isolation_level=None)
log.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (body)")
messages = [{"role": "user", "content": "Go."}]
tools = [{"name": "bash", "input_schema": {"type": "object"}}]
body = {"model": "scripted", "max_tokens": 100, "stream": True, "tools": tools, "messages": messages}

with httpx2.Client(base_url=model_url, trust_env=False, timeout=None) as http:
    for step in itertools.count():
        reply = http.post("/v1/messages", json=body).raise_for_status().text
        log.execute("INSERT INTO log VALUES (?)", [reply])
        if "tool_use" not in reply:
            break
        subprocess.run(["bash", "-c", "/bin/true"], check=True)
        call = {"type": "tool_use", "id": f"call_{step}", "name": "bash", "input": {"command": "/bin/true"}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": "(no output)"}
        log.execute("INSERT INTO log VALUES (?)", [json.dumps(result)])
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
log.close()
