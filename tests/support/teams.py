"""Sessions with children."""

from corral.testing import Call
from tests.support.server import TOOLSET, only, said


def start(agent, task):
    return Call("create_agent", {"agent": agent, "message": task})


def team(corral, tools=(TOOLSET,), model="scripted-chat", **session):
    """A session whose lead can start a `worker`."""
    worker = corral.agent(name="worker", system="You work.", tools=tools, model=model)
    return corral.session(
        corral.agent(name="lead", multiagent={"type": "coordinator", "agents": [worker.id]}), **session
    )


def children(session):
    return list(session.api.threads.list(session.id))[1:]


def log_of(session, thread):
    return list(session.api.threads.events.list(thread.id, session_id=session.id))


def reports(events):
    return [said(event) for event in only(events, "agent.thread_message_received")]


def own_results(session):
    """The results of Corral's own tools in the primary thread, as (text, is_error)."""
    query = {"include": "corral", "types[]": "corral.tool_result"}
    results = session.corral.http.get(f"{session.path}/events", params=query).json()["data"]
    return [(result["content"][0]["text"], result["is_error"]) for result in results]


def limit(cents):
    return {"type": "limit", "max_list_cost": {"amount": str(cents), "currency": "USD"}}


def outcome(description="Make a table.", rubric="It has a totals row.", **more):
    return {
        "type": "user.define_outcome",
        "description": description,
        "rubric": {"type": "text", "content": rubric},
        **more,
    }


def verdict(result, explanation="The totals row matters."):
    return Call("submit_verdict", {"result": result, "explanation": explanation})
