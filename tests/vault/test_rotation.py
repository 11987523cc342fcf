import base64
import itertools

import pytest

from corral import maintenance, settings
from corral.domain.errors import Misconfigured
from corral.store import sealed
from corral.vault import Sealer, rotation
from tests.support.vaults import bearer


async def keep(store, sealer, count=3):
    for number in range(count):
        await store.write(f"workspace {number}", lambda tx: sealer.keep(tx, "owner", tx.workspace_id.encode()))


async def all_open(store, sealer, count=3):
    found = [await store.read(f"workspace {n}", lambda tx: sealer.recall(tx, "owner")) for n in range(count)]
    return found == [f"workspace {number}".encode() for number in range(count)]


async def test_a_crash_at_any_step_loses_nothing_and_the_next_run_finishes(store, tmp_path, monkeypatch):
    class Crash(Exception):
        pass

    def counted(step):
        def run(*arguments):
            if next(steps) == fatal:
                raise Crash
            return step(*arguments)

        return run

    await keep(store, Sealer.load(tmp_path, {}))
    monkeypatch.setattr(rotation, "_BATCH", 1)
    monkeypatch.setattr(rotation, "_replace", counted(rotation._replace))
    monkeypatch.setattr(sealed, "replace", counted(sealed.replace))
    for fatal in itertools.count():  # noqa: B007
        steps, before = itertools.count(), Sealer.load(tmp_path, {})
        try:
            done = await rotation.rotate_file(store, tmp_path)
            break
        except Crash:
            assert await all_open(store, Sealer.load(tmp_path, {}))
    assert fatal == 6 and (done.resealed, done.unreadable) == (3, 0)
    assert len((tmp_path / "sealing.key").read_text().split()) == 1 and await all_open(store, Sealer.load(tmp_path, {}))
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("sealing.key*")} == {0o600}
    with pytest.raises(Misconfigured):
        await all_open(store, before)


async def test_keys_in_the_environment_are_resealed_under_the_first(store):
    new, old = (base64.b64encode(letter * 32).decode() for letter in (b"n", b"o"))
    await keep(store, Sealer([b"o" * 32]))
    await store.write("stray", lambda tx: Sealer([b"x" * 32]).keep(tx, "owner", b"lost"))
    with pytest.raises(Misconfigured, match="NEW,OLD"):
        await rotation.rotate_variable(store, {"CORRAL_SEALING_KEY": old})
    for resealed in (3, 0):
        assert await rotation.rotate_variable(store, {"CORRAL_SEALING_KEY": f"{new},{old}"}) == rotation.Rotation(
            resealed, 1
        )
    assert await all_open(store, Sealer([b"n" * 32]))


def test_a_server_carries_on_after_a_rotation(corral):
    def create():
        return corral.http.post(path, json={"auth": bearer()}, headers={"idempotency-key": "once"}).json()

    path = f"/v1/vaults/{corral.beta.vaults.create(display_name='vault').id}/credentials"
    made, old_key = create(), (corral.data / "sealing.key").read_text()
    with pytest.raises(Misconfigured, match="Stop it first"):
        maintenance.rotate_sealing_key(settings.Settings(), data=corral.data)
    corral.stop()
    done = maintenance.rotate_sealing_key(settings.Settings(), data=corral.data)
    corral.start()
    assert done.resealed == 2 and done.retired.read_text() == old_key and create() == made
    assert corral.http.post(f"{path}/{made['id']}", json={"auth": {"type": "static_bearer"}}).is_success
