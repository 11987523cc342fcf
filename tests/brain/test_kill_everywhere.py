"""Kills a real server at every commit and dispatch point of one turn, a different point each time."""

import itertools
import os
import signal
from contextlib import suppress
from functools import partial, wraps

import anthropic
import pytest

from corral.brain.calls import Calls
from corral.models import Models
from corral.store.sqlite import SqliteStore
from corral.testing import Call, plan
from tests.support.server import Corral, bash, message, only, said, wait_for

TASK = [
    ["First.", bash("echo one >> effects; echo first-result"), Call("read", {"file_path": "/workspace/effects"})],
    [Call("edit", {"file_path": "/workspace/effects", "old_string": "one", "new_string": "one two"})],
    [bash("echo three >> effects; echo third-result"), bash("cat effects")],
]
SHARES = 2


def doom(fuse):
    """Runs in the server. Each point counts down the number in the file. At zero it writes its name there, and dies."""

    def reach(name):
        if (left := fuse.read_text()) == "0":
            fuse.write_text(name)
            os.kill(os.getpid(), signal.SIGKILL)
        if left.isdigit():
            fuse.write_text(str(int(left) - 1))

    def surround(owner, method):
        original = getattr(owner, method)

        @wraps(original)
        async def surrounded(*args, **kwargs):
            reach(f"before {method}")
            result = await original(*args, **kwargs)
            reach(f"after {method}")
            return result

        setattr(owner, method, surrounded)

    for owner, method in ((SqliteStore, "write"), (Models, "ask"), (Calls, "bind"), (Calls, "run")):
        surround(owner, method)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("share", range(SHARES))
def test_the_turn_finishes_with_no_effect_doubled_and_nothing_lost(tmp_path, share):
    fuse, deaths = tmp_path / "fuse", []
    fuse.touch()
    with Corral(tmp_path, prepare=partial(doom, fuse)) as corral:
        agent, environment = corral.agent(), corral.environment()
        for point in itertools.count(share, SHARES):
            session = corral.session(agent, environment)
            wait_for(lambda: not corral.http.get("/v1/server").json()["busy"])
            fuse.write_text(str(point))
            send = partial(session.api.events.send, session.id, events=[message(plan(*TASK))])
            keyed, acknowledged = {"extra_headers": {"Idempotency-Key": session.id}}, []
            with suppress(anthropic.APIConnectionError), session.api.events.stream(session.id) as stream:
                acknowledged += [event.id for event in send(**keyed).data]
                with suppress(Exception):
                    for event in stream:
                        acknowledged.append(event.id)
                        if event.type == "session.status_idle":
                            wait_for(lambda: not corral.http.get("/v1/server").json()["busy"])
                            break
            if (death := fuse.read_text()).isdigit():
                fuse.write_text("")
                break
            deaths.append(death)
            corral.process.join()
            corral.start()
            send(**keyed)  # A client that heard nothing sends again.

            history = session.settle()
            assert history[-1].stop_reason.type == "end_turn", (point, death)
            assert set(acknowledged) <= {event.id for event in history}, (point, death)
            assert len(only(history, "user.message")) == 1, (point, death)
            assert [said(event) for event in only(history, "agent.message")] == ["First.", "Done."], (point, death)
            first, read, _, third, effects = results = only(history, "agent.tool_result")
            assert not any(result.is_error for result in results), (point, death, [said(each) for each in results])
            real = [said(each).strip() for each in (first, read, third, effects)]
            assert real == ["first-result", "one", "third-result", "one two\nthree"], (point, death)
            session.api.delete(session.id)
    assert len(deaths) > 20 and len(set(deaths)) >= 4, deaths
