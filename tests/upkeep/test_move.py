from corral.store import transfer
from tests.support.cluster import Cluster
from tests.support.households import Household
from tests.support.server import Corral
from tests.support.sites import Site, egress_config


def test_a_session_begun_on_sqlite_continues_on_the_cluster(command, tmp_path, monkeypatch, postgres, s3, temporal):
    config, url, place = egress_config(tmp_path), postgres.new_database(), s3.new_place()
    move = "move", "--data", tmp_path / "data", "--database", url, "--blobs", place
    with Corral(tmp_path, config) as embedded:
        household = Household(embedded)
        assert "Stop it first" in command(*move, code=1, **s3.environ)
    before = (embedded.data / "corral.db").read_bytes()

    def dies_halfway(source, target, copy=transfer._copy):
        copy(source, target)
        raise ConnectionResetError("The connection was lost.")

    assert "blobs = " in command(*move, code=1, **s3.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    with monkeypatch.context() as patch:
        patch.setattr(transfer, "_copy", dies_halfway)
        assert "connection was lost" in command(*move, code=1, **s3.environ)
    assert command(*move, **s3.environ) == {"sessions": 1, "blobs": 0, "bytes": 0, "lost": []}
    assert "CORRAL_SEALING_KEY" in command.notes and str(embedded.data / "sealing.key") in command.notes
    command(*move, **s3.environ)
    assert "there already" in command.notes and (embedded.data / "corral.db").read_bytes() == before
    assert "was moved" in command("gc", "--data", embedded.data, code=1)

    (home := tmp_path / "cluster").mkdir()
    key = {"CORRAL_SEALING_KEY": (embedded.data / "sealing.key").read_text()}
    with Site() as site:
        with Cluster(home, url, temporal, config, place, **s3.environ, **key) as cluster:
            household.continues_on(cluster, site)
            assert "holds other data" in command(*move, code=1, **s3.environ)
            places = "--data", cluster.data, "--config", home / "corral.toml"
            taken = command("backup", tmp_path, "--with-key", *places, CORRAL_DATABASE=url, **s3.environ, **key)

        # And back down again.
        command("restore", taken["path"], "--data", tmp_path / "down" / "data")
        with Corral(tmp_path / "down", config) as again:
            household.continues_on(again, site)


def test_a_move_needs_somewhere_to_go_and_something_to_move(command, tmp_path, postgres):
    assert "--database" in command("move", "--data", tmp_path, code=2)
    assert "database: " in command("move", "--data", tmp_path, "--database", "mysql://db", code=1)
    assert "has no corral.db" in command("move", "--data", tmp_path, "--database", postgres.new_database(), code=1)
