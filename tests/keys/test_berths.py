from corral.testing import plan
from tests.support.server import Corral, Session, bash, only, said, wait_for


class WithTwoBerths(Corral):
    def configure(self, config):
        super().configure(config)
        path = self.home / "corral.toml"
        path.write_text(f"max_sandboxes = 2\n{path.read_text()}")


def test_sandboxes_queue_fairly_and_idle_ones_give_way(tmp_path):
    with WithTwoBerths(tmp_path) as corral:
        agent, environment = corral.agent(), corral.environment()
        other = {"x-api-key": corral.http.post("/v1/keys").json()["key"]}

        def gauge(name):
            lines = corral.http.get("/metrics").text.splitlines()
            return next(float(line.split()[1]) for line in lines if line.startswith(f"corral_{name} "))

        def hold(name, headers=None):
            body = {"agent": agent.id, "environment_id": environment.id}
            session = Session(corral, corral.http.post("/v1/sessions", json=body, headers=headers).json()["id"])
            session.send(plan(bash(f"touch {name}; until [ -e go ]; do sleep 0.02; done")))
            return session

        def queued(name, headers=None):
            waiting = gauge("sandboxes_waiting")
            session = hold(name, headers)
            wait_for(lambda: gauge("sandboxes_waiting") == waiting + 1)
            return session

        def release(name):
            wait_for(lambda: corral.written(name))[0].with_name("go").touch()

        first, second = hold("first"), hold("second")
        wait_for(lambda: corral.written("first") and corral.written("second"))
        gives_up, third, newcomer = queued("never"), queued("third"), queued("newcomer", other)
        gives_up.turn({"type": "user.interrupt"})
        assert (gauge("sandboxes"), gauge("sandboxes_waiting")) == (2, 2)

        release("first")
        wait_for(lambda: corral.written("newcomer"))  # It came last, but its key had no sandbox.
        assert not corral.written("third") and gauge("sandboxes") == 2
        for name in ("newcomer", "third", "second"):
            release(name)
        for session in (first, second, third, newcomer):
            assert [result.is_error for result in only(session.settle(), "agent.tool_result")] == [False]
        assert "first" in said(first.do(bash("ls"))[0]) and not corral.written("never")
        assert (gauge("sandboxes"), gauge("sandboxes_waiting")) == (2, 0)
