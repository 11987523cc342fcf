"""What a session gets from its vaults, and what is left after it is taken away."""

import pytest

from corral.domain.resources.vaults import server_key
from corral.operations import vaults as operations
from corral.store import sealed, secrets
from tests.support.server import bash, said
from tests.support.vaults import SERVER, bearer, oauth, variable


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("HTTPS://MCP.Example.test:443/mcp/", True),
        ("https://mcp.example.test:8443/mcp", False),
        ("http://mcp.example.test/mcp", False),
        ("https://mcp.example.test/MCP", False),
        ("https://mcp.example.test/mcp/more", False),
        ("https://mcp.example.test/mcp?tenant=b", False),
        ("https://mcp.example.test.other.test/mcp", False),
    ],
)
def test_urls_match_only_up_to_their_spelling(other, same):
    assert (server_key(other) == server_key(SERVER)) == same


async def test_the_first_vault_that_matches_wins_and_changes_apply_at_once(keeper):
    first, second = await keeper.add(bearer("first")), await keeper.add(bearer("second"))
    assert await keeper.token(await keeper.add(variable()), first, second) == "first"
    assert await keeper.token(first, url=SERVER + "/other") is None
    assert await keeper.vaults.mcp_token("another workspace", [first.vault_id], SERVER) is None
    await keeper.update(first, token="replaced")
    assert await keeper.token(first, second, rejected="replaced") == "replaced"
    await keeper.write(operations.archive_credential, first.vault_id, first.id)
    assert await keeper.token(first, second) == "second"


async def test_archiving_and_deleting_erase_the_sealed_bytes(keeper, tmp_path, database_url):
    made = [await keeper.add(auth) for auth in (oauth(), variable("v" * 9000), bearer(), bearer(), bearer("kept"))]
    *erased, kept = [await keeper.write(secrets.get, each.id) for each in made]
    await keeper.write(operations.archive, made[0].vault_id)
    await keeper.write(operations.delete, made[1].vault_id)
    await keeper.write(operations.archive_credential, made[2].vault_id, made[2].id)
    await keeper.write(operations.delete_credential, made[3].vault_id, made[3].id)
    assert [place.key for place in await keeper.write(sealed.everywhere)] == [made[4].id]
    if database_url is None:
        await keeper.store.close()
        files = b"".join(path.read_bytes() for path in tmp_path.glob("corral.db*"))
        assert kept in files and not any(each[-24:] in files for each in erased)


def test_a_sandbox_has_a_placeholder_of_its_own_that_outlasts_restarts_and_new_values(corral):
    vaults = [corral.beta.vaults.create(display_name="vault").id for _ in "12"]
    made, _ = (corral.beta.vaults.credentials.create(vault, auth=variable()) for vault in vaults)
    session, show = corral.session(vault_ids=vaults), bash("echo $TOKEN")
    (before,) = session.do(show)
    new_value = {"type": "environment_variable", "secret_value": "another"}
    corral.beta.vaults.credentials.update(made.id, vault_id=made.vault_id, auth=new_value)
    corral.stop()
    corral.start()
    assert said(before).startswith("corral-placeholder-") and said(before).strip() in said(*session.do(show))
    assert said(*corral.session(vault_ids=vaults).do(show)) != said(before)
