import asyncio
import base64
import multiprocessing
from datetime import UTC, datetime, timedelta

import pytest

from corral.domain.errors import CorralError
from corral.net import Network
from corral.net.settings import Egress
from corral.operations import vaults as operations
from corral.store import open_store, sealed
from corral.vault import RefreshFailed, Sealer, Vaults, refresh
from tests.support.pages import Page
from tests.support.postgres import free_port
from tests.support.vaults import SERVER, Issuer, oauth

STALE = "access-0"


def soon(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_token_is_refreshed_when_it_is_about_to_expire_or_was_rejected(keeper, site):
    issuer = Issuer(site)
    made = await keeper.add(oauth(issuer.url, expires_at=soon(5)))
    assert [await keeper.token(made), await keeper.token(made), await keeper.token(made, rejected=STALE)] == [
        "access-1"
    ] * 3
    assert await keeper.token(made, rejected="access-1") == "access-2"
    assert set(await keeper.secrets(made)) == {"access-1", "access-2", "refresh-2"}
    assert (await keeper.write(operations.get_credential, made.vault_id, made.id)).auth.expires_at > soon(3000)


@pytest.mark.parametrize("database_url", [None])
@pytest.mark.parametrize("kind", ["none", "client_secret_basic", "client_secret_post"])
async def test_the_client_authenticates_as_it_was_told_to(keeper, site, kind):
    issuer = Issuer(site, rotates=False)
    auth = oauth(issuer.url, client={"type": kind} | ({} if kind == "none" else {"client_secret": "a:b&é"}))
    auth["refresh"] |= {"scope": "read write", "resource": SERVER}
    made = await keeper.add(auth)
    assert await keeper.token(made, rejected=await keeper.token(made, rejected=STALE)) == "access-2"
    form = {"grant_type": "refresh_token", "refresh_token": "refresh-0", "scope": "read write", "resource": SERVER}
    more, header = {
        "none": ({"client_id": "the client"}, None),
        "client_secret_post": ({"client_id": "the client", "client_secret": "a:b&é"}, None),
        "client_secret_basic": ({}, "Basic " + base64.b64encode(b"the+client:a%3Ab%26%C3%A9").decode()),
    }[kind]
    assert (issuer.visits[-1].form, issuer.visits[-1].headers.get("authorization")) == (form | more, header)


async def test_a_failure_is_scrubbed_shared_and_cured_by_an_update(keeper, site):
    issuer = Issuer(site)
    auth = oauth(
        issuer.url, client={"type": "client_secret_post", "client_secret": "client-secret"}, expires_at=soon(20)
    )
    auth["refresh"]["refresh_token"] = "revoked-token"
    made = await keeper.add(auth)
    assert await keeper.token(made) == STALE  # It has not expired yet.
    for _ in range(3):
        with pytest.raises(RefreshFailed, match=r"400.*invalid_grant") as failure:
            await keeper.token(made, rejected=STALE)
    assert "revoked-token" not in failure.value.message and "client-secret" not in failure.value.message
    assert len(issuer.visits) == 1
    await keeper.update(made, refresh={"refresh_token": "refresh-0"})
    assert await keeper.token(made, rejected=STALE) == "access-1"


@pytest.mark.parametrize("database_url", [None])
async def test_an_endpoint_that_gives_no_token_is_named_and_costs_nothing(keeper, site):
    for endpoint, cause in [
        (site.add("/form", Page("access_token=unknown-token", "text/plain")), "no usable token"),
        (site.add("/split", Page({"access_token": "unknown-token\r\nx: y"})), "no usable token"),
        (site.add("/moved", Page(status=307, headers={"location": "/elsewhere"})), "307"),
        (f"http://127.0.0.1:{free_port()}/", "no answer"),
    ]:
        made = await keeper.add(oauth(endpoint))
        with pytest.raises(RefreshFailed, match=cause) as failure:
            await keeper.token(made, rejected=STALE)
        assert "unknown-token" not in failure.value.message and await keeper.secrets(made) == [STALE, "refresh-0"]
    assert len(site.visits) == 3


@pytest.mark.parametrize("database_url", [None])
async def test_a_refresh_obeys_the_address_rules(keeper, site):
    made = await keeper.add(oauth(Issuer(site).url))
    keeper.vaults = Vaults(keeper.store, keeper.sealer, Network(Egress()))
    with pytest.raises(RefreshFailed, match="allow_private"):
        await keeper.token(made, rejected=STALE)
    assert not site.visits


@pytest.fixture
async def under_way(keeper, site):
    """A refresh whose old token is spent, and whose answer has not come yet."""
    issuer = Issuer(site)
    issuer.gate.clear()
    made = await keeper.add(oauth(issuer.url))
    caller = asyncio.create_task(keeper.token(made, rejected=STALE))
    await until(lambda: issuer.visits)
    yield made, caller, issuer.gate.set
    issuer.gate.set()


async def test_an_interrupted_caller_does_not_lose_the_new_token(keeper, under_way):
    made, caller, answer = under_way
    caller.cancel()
    answer()
    await keeper.vaults.close()
    assert await keeper.token(made) == "access-1"


async def test_a_refresh_does_not_overwrite_what_its_owner_stored_meanwhile(keeper, under_way):
    made, caller, answer = under_way
    await keeper.update(made, access_token="by-hand", refresh={"refresh_token": "also-by-hand"})
    answer()
    assert await caller == "by-hand" and await keeper.secrets(made) == ["by-hand", "also-by-hand"]


async def test_a_refresh_does_not_bring_an_archived_secret_back(keeper, under_way):
    made, caller, answer = under_way
    await keeper.write(operations.archive, made.vault_id)
    answer()
    with pytest.raises(CorralError, match="archived"):
        await caller
    assert not await keeper.write(sealed.everywhere)


def _ask(data, database_url, vault_id, lease_seconds, pipe):
    async def ask():
        store = await open_store(data, database_url)
        vaults = Vaults(store, Sealer.load(data, {}), Network(Egress(allow_private=["127.0.0.1/32"])))
        asking = [vaults.mcp_token("workspace", [vault_id], SERVER, rejected=STALE) for _ in range(10)]
        answers = asyncio.gather(*asking, return_exceptions=True)
        await asyncio.sleep(0.3)
        pipe.send("asking")
        pipe.send({str(answer) for answer in await answers})
        await store.close()

    refresh.LEASE_SECONDS = lease_seconds
    asyncio.run(ask())


class Rival:
    """Another process, in which ten sessions find the token stale."""

    def __init__(self, *arguments):
        context = multiprocessing.get_context("forkserver")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_ask, args=(*arguments, theirs))
        self.process.start()

    async def says(self):
        await until(self._pipe.poll)
        return self._pipe.recv()


@pytest.fixture
def rival(tmp_path, database_url):
    rivals = []

    async def start(credential, lease_seconds=60):
        rivals.append(Rival(tmp_path, database_url, credential.vault_id, lease_seconds))
        assert await rivals[-1].says() == "asking"
        return rivals[-1]

    yield start
    for each in rivals:
        each.process.kill()
        each.process.join()


async def test_two_processes_refresh_once(keeper, site, rival):
    issuer = Issuer(site)
    issuer.gate.clear()
    made = await keeper.add(oauth(issuer.url))
    first, second = await rival(made), await rival(made)
    issuer.gate.set()
    assert await first.says() == await second.says() == {"access-1"} and len(issuer.visits) == 1


async def test_a_holder_that_dies_is_taken_over(keeper, site, rival):
    issuer = Issuer(site, rotates=False)
    issuer.gate.clear()
    made = await keeper.add(oauth(issuer.url))
    holder = await rival(made, lease_seconds=1)
    await until(lambda: issuer.visits)
    holder.process.kill()
    assert await keeper.token(made, rejected=STALE) == "access-2"
    issuer.gate.set()


@pytest.mark.parametrize(("rotates", "winner"), [(True, "access-1"), (False, "access-2")])
async def test_when_a_holder_outlasts_its_lease_the_loser_erases_nothing(keeper, site, rival, rotates, winner):
    issuer = Issuer(site, rotates=rotates)
    issuer.gate.clear()
    made = await keeper.add(oauth(issuer.url))
    slow = await rival(made, lease_seconds=1)
    await until(lambda: issuer.visits)
    await asyncio.gather(keeper.token(made, rejected=STALE), return_exceptions=True)
    issuer.gate.set()
    assert await slow.says() == {winner} and await keeper.token(made) == winner
    assert await keeper.token(made, rejected=winner) == f"access-{issuer.issued}" != winner
