import json

from corral.testing import Call, plan
from tests.support.server import KEY, custom_tool
from tests.support.terminal import Shell, clean_environment

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_an_export_has_the_session_and_every_event_one_to_a_line(corral, tmp_path):
    session = corral.session(corral.agent(tools=[custom_tool("ask")]))
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    session.turn({"type": "user.message", "content": [image, {"type": "text", "text": "two\nlines, naïve"}]})
    session.turn(plan([Call("ask", {"n": n}) for n in range(210)]))

    response = corral.http.get(f"{session.path}/export")
    first, thread, *events = map(json.loads, response.content.splitlines())
    assert response.headers["content-type"] == "application/x-ndjson"
    assert (first["type"], first["id"], thread["type"]) == ("session", session.id, "session_thread")
    places = [event.pop("log") for event in events]
    assert [place["seq"] for place in places] == list(range(1, len(events) + 1))
    assert thread["id"] in {place["thread_id"] for place in places}
    listed = corral.http.get(f"{session.path}/events", params={"include": "corral"}).json()["data"]
    assert len(listed) > 210 and [event for event in events if event in listed] == listed
    assert PIXEL in response.text
    assert corral.http.get("/v1/sessions/sesn_absent/export").status_code == 404

    shell = Shell(tmp_path, clean_environment() | {"CORRAL_URL": corral.url, "CORRAL_API_KEY": KEY})
    shell("export", session.id, "-o", "out.jsonl")
    assert (tmp_path / "out.jsonl").read_bytes().splitlines()[2:] == response.content.splitlines()[2:]
