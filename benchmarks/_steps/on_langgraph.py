"""LangGraph's stock agent, with its SQLite checkpointer saving each step before the next."""

import subprocess
import sys

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langgraph.checkpoint.sqlite import SqliteSaver


def bash(command: str) -> str:
    """Run a command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout or "(no output)"


model_url, database = sys.argv[1:]
model = ChatAnthropic(model="scripted", base_url=model_url, api_key="none", max_tokens=100, streaming=True)
with SqliteSaver.from_conn_string(database) as checkpointer:
    create_agent(model, [bash], checkpointer=checkpointer).invoke(
        {"messages": [{"role": "user", "content": "Go."}]},
        {"configurable": {"thread_id": "one"}, "recursion_limit": 1_000_000},
        durability="sync",
    )
