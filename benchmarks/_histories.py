"""Questions that the crash and cluster trials put to a session's history, which is a list of events as JSON."""


def calls_with_results(history):
    """A call that has no result comes with None."""
    results = {event["tool_use_id"]: event for event in history if event["type"] == "agent.tool_result"}
    return [(event, results.get(event["id"])) for event in history if event["type"] == "agent.tool_use"]


def missing(client, history):
    """How many events the history lacks, of those that its client was told of."""
    return len({*client.acknowledged, *client.streamed} - {event["id"] for event in history})


def ends_turn(event):
    return event.get("stop_reason") == {"type": "end_turn"}
