"""What the tests of the context routes share."""

from corral.brain import pictures

RULE = "Never touch ledger.db."


def is_summary(request):
    return "working notes" in request.system


def seen(corral):
    return "\n".join(item.text for item in corral.model.requests[-1].items)


def post(session, path, **body):
    response = session.corral.http.post(session.path + path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def get(session, path, **query):
    return session.corral.http.get(session.path + path, params=query).raise_for_status().json()


def frequent_snapshots():
    pictures.EVENTS_BETWEEN_SNAPSHOTS = 20
