from tests.support.server import message


def cron(expression, timezone="UTC"):
    return {"type": "cron", "expression": expression, "timezone": timezone}


def deploy(corral, agent=None, environment=None, **more):
    agent, environment = agent or corral.agent(tools=()), environment or corral.environment()
    fields = {"name": "nightly", "initial_events": [message("Report.")]} | more
    return corral.beta.deployments.create(agent=agent.id, environment_id=environment.id, **fields)


def runs(corral, deployment, **filters):
    """Oldest first."""
    return list(corral.beta.deployment_runs.list(deployment_id=deployment.id, **filters))[::-1]


def slots(corral, deployment):
    return [f"{run.trigger_context.scheduled_at:%d %H:%M}" for run in runs(corral, deployment, trigger_type="schedule")]
