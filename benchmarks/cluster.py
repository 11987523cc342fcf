"""Two nodes of each role run 50 sessions, on a scripted model, while nodes and services are killed under them."""

import random
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from benchmarks._cluster.checker import EFFECTS, check, silence_after
from benchmarks._cluster.outside import Client, Effects
from corral.testing import Pause
from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.server import bash
from tests.support.temporal import Temporal

SESSIONS = 50
LONGEST_TAKEOVER = 10
PATIENCE = 120
EGRESS = f'[egress]\nallow_private = ["127.0.0.0/8"]\nhosts = {{ "{EFFECTS}" = "127.0.0.1" }}\n'


def faults(cluster, postgres, temporal, rounds):
    """Each is a name, how to cause it, and how to mend it once the sessions have got over it."""

    def restart(service):
        service.stop()
        time.sleep(1)
        service.start()

    for number in range(rounds):
        api, brain, hands = (cluster.of(role)[number] for role in ("api", "brain", "hands"))
        frozen = cluster.of("brain")[1 - number]
        yield "kill a brain", brain.kill, brain.start
        yield "kill a hands node", hands.kill, hands.start
        yield "kill an api node", api.kill, api.start
        yield "freeze a brain", lambda n=frozen: n.signal(signal.SIGSTOP), lambda n=frozen: n.signal(signal.SIGCONT)
    yield "restart PostgreSQL", lambda: restart(postgres), None
    yield "restart Temporal", lambda: restart(temporal), None


def all_move_on(clients):
    """Waits until each has been shown a whole further step."""
    marks, deadline = [len(client.streamed) + 5 for client in clients], time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if all(
            len(client.streamed) >= mark or not client.is_alive() for client, mark in zip(clients, marks, strict=True)
        ):
            return
        time.sleep(0.1)


def trial(cluster, postgres, temporal, *, sessions, rounds, think):
    effects, over, dice = Effects(), threading.Event(), random.Random(1)

    def script(request):
        path = f":{effects.server_port}/{request.texts('user')[0]}/{len(request.results)}"
        return (
            "Done." if over.is_set() else [Pause(dice.uniform(*think)), bash(f"sleep 0.3; curl -fsS {EFFECTS}{path}")]
        )

    cluster.model.script = script
    agent = cluster.agent()
    environment = cluster.environment(
        config={"type": "cloud", "networking": {"type": "limited", "allowed_hosts": [EFFECTS]}}
    )
    clients, moments = [], []
    for _ in range(sessions):
        clients.append(Client(cluster, cluster.session(agent, environment).id))
        time.sleep(0.2)
    for name, cause, mend in faults(cluster, postgres, temporal, rounds):
        all_move_on(clients)
        cause()
        moments.append((name, time.time(), bool(mend)))
        all_move_on(clients)
        if mend:
            mend()
    over.set()
    deadline = time.monotonic() + PATIENCE
    for client in clients:
        client.join(max(0, deadline - time.monotonic()))
    effects.shutdown()
    effects.server_close()
    histories = [client.history() for client in clients]
    silences = [(name, silence_after(moment, histories), of_node) for name, moment, of_node in moments]
    return check(clients, histories, effects.counts), silences


def main():
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="corral-cluster-")))
        stack.callback((postgres := Postgres()).close)
        stack.callback((temporal := Temporal(home)).stop)
        stack.enter_context(redirect_stdout(sys.stderr))  # Leaving a cluster prints its logs.
        cluster = stack.enter_context(Cluster(home, postgres.new_database(), temporal, EGRESS, each=2))
        found, silences = trial(cluster, postgres, temporal, sessions=SESSIONS, rounds=2, think=(2, 4))
    for name, seconds, of_node in silences:
        print(f"{name:<20} longest silence {seconds:4.1f} s{'' if of_node else ', from when it was back'}")
    takeover = max(seconds for _, seconds, of_node in silences if of_node)
    print(f"{SESSIONS} sessions made {found.calls} calls, of which {found.unknown} ended as outcome unknown")
    print(
        f"{found.lost} lost, {found.doubled} doubled, {found.stuck} stuck, {found.gaps} gaps; takeover {takeover:.1f} s"
    )
    return bool(found.lost or found.doubled or found.stuck or found.gaps or takeover >= LONGEST_TAKEOVER)


if __name__ == "__main__":
    sys.exit(main())
