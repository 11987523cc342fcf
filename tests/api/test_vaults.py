from datetime import UTC, datetime, timedelta

import anthropic
import pytest

from tests.support.vaults import SERVER, bearer, oauth, variable

BASIC = {"type": "client_secret_basic", "client_secret": "client-secret"}


@pytest.fixture
def vault(api):
    return api.beta.vaults.create(display_name="vault")


@pytest.fixture
def credentials(api):
    return api.beta.vaults.credentials


def test_a_vault_is_made_changed_listed_archived_and_deleted(api, credentials):
    vaults = api.beta.vaults
    first, second = (vaults.create(display_name=name, metadata={"a": "1", "b": "2"}) for name in "xy")
    changed = vaults.update(first.id, display_name="z", metadata={"a": None})
    assert (changed.display_name, changed.metadata) == ("z", {"b": "2"}) and vaults.retrieve(first.id) == changed
    assert [each.id for each in vaults.list(limit=1)] == [second.id, first.id]

    held = credentials.create(first.id, auth=bearer())
    assert vaults.archive(first.id) == vaults.archive(first.id)
    assert [each.id for each in vaults.list()] == [second.id] and len(vaults.list(include_archived=True).data) == 2
    assert credentials.retrieve(held.id, vault_id=first.id).archived_at and not credentials.list(first.id).data
    for refused in (
        lambda: vaults.update(first.id, display_name="w"),
        lambda: credentials.create(first.id, auth=bearer()),
        lambda: credentials.update(held.id, vault_id=first.id, auth={"type": "static_bearer", "token": "new"}),
        lambda: api.session(vault_ids=[first.id]),
    ):
        with pytest.raises(anthropic.BadRequestError, match="archived"):
            refused()

    assert vaults.delete(first.id).vault_id == first.id
    for gone in (lambda: credentials.retrieve(held.id, vault_id=first.id), lambda: credentials.list(first.id)):
        with pytest.raises(anthropic.NotFoundError):
            gone()


def test_no_response_log_line_or_file_holds_a_secret(api, vault, credentials):
    path, shown = f"/v1/vaults/{vault.id}/credentials", ""
    for number, auth in enumerate((variable(), bearer(), oauth(url=SERVER + "2", client=BASIC))):
        made, repeated = (
            api.http.post(path, json={"auth": auth}, headers={"idempotency-key": str(number)}) for _ in "12"
        )
        assert made.status_code == 200 and made.text == repeated.text
        shown += made.text + api.http.post(path, json={"auth": auth}).text
    shown += api.http.get(path).text
    files = b"".join(path.read_bytes() for path in api.home.rglob("*") if path.is_file())
    assert "the client" in shown
    for secret in ("variable-secret", "bearer-secret", "access-0", "refresh-0", "client-secret"):
        assert secret not in shown and secret.encode() not in files


def test_a_key_is_unique_among_a_vaults_active_credentials(api, vault, credentials):
    first = credentials.create(vault.id, auth=bearer())
    credentials.create(vault.id, auth=variable())
    for clash in (oauth(url="HTTPS://MCP.example.test:443/mcp/"), variable()):
        with pytest.raises(anthropic.ConflictError):
            credentials.create(vault.id, auth=clash)
    credentials.create(vault.id, auth=bearer(url=SERVER.replace("/mcp", "/MCP").replace("//MCP", "//mcp")))
    credentials.archive(first.id, vault_id=vault.id)
    credentials.create(vault.id, auth=bearer())
    for number in range(17):
        credentials.create(vault.id, auth=variable(name=f"V{number}"))
    with pytest.raises(anthropic.BadRequestError, match="at most 20"):
        credentials.create(vault.id, auth=variable(name="ONE_MORE"))


def test_injection_locations_default_on_create_and_merge_on_update(vault, credentials):
    def where(credential):
        return credential.auth.injection_location.header, credential.auth.injection_location.body

    def update(**fields):
        return credentials.update(made.id, vault_id=vault.id, auth={"type": "environment_variable", **fields})

    assert where(credentials.create(vault.id, auth=variable(name="BOTH"))) == (True, True)
    made = credentials.create(vault.id, auth=variable(injection_location={"body": True}))
    assert where(made) == (False, True)
    assert where(update(injection_location={"header": True})) == (True, True)
    assert where(update(injection_location={"body": False})) == (True, False)
    changed = update(networking={"type": "unrestricted"})
    assert where(changed) == (True, False) and changed.auth.networking.type == "unrestricted"
    for nowhere in ({"header": False}, None):
        with pytest.raises(anthropic.BadRequestError, match="injection_location"):
            update(injection_location=nowhere)


def test_an_oauth_update_keeps_what_it_does_not_name(vault, credentials):
    def update(credential, **fields):
        return credentials.update(credential.id, vault_id=vault.id, auth={"type": "mcp_oauth", **fields}).auth

    later = datetime.now(UTC) + timedelta(hours=1)
    made = credentials.create(vault.id, auth=oauth(client=BASIC, expires_at=later))
    assert update(made, access_token="another").expires_at == later
    assert update(made, refresh={"scope": "read"}).refresh.scope == "read"
    assert update(made, refresh={"scope": ""}).refresh.scope is None
    as_post = {"token_endpoint_auth": {"type": "client_secret_post", "client_secret": "another"}}
    assert update(made, refresh=as_post).refresh.token_endpoint_auth.type == "client_secret_basic"
    assert update(made, expires_at=None).expires_at is None
    with pytest.raises(anthropic.BadRequestError, match="type none"):
        update(credentials.create(vault.id, auth=oauth(url=SERVER + "2")), refresh=as_post)
    with pytest.raises(anthropic.BadRequestError, match="made without one"):
        update(credentials.create(vault.id, auth=oauth(url=SERVER + "3", refresh=None)), refresh={"scope": "a"})
    with pytest.raises(anthropic.BadRequestError, match="of type static_bearer"):
        update(credentials.create(vault.id, auth=bearer(url=SERVER + "4")))


def test_a_bad_credential_is_refused_by_field_and_not_quoted(api, vault, credentials):
    for auth, cause in [
        (bearer("hunter2\n"), "token: must be ASCII"),
        (bearer(""), "token"),
        (bearer(url="ftp://a.test"), "http or https"),
        (bearer(url="https://["), "http or https"),
        (bearer(url="https://a.test/["), None),
        (bearer(url="https://a[.test/"), "http or https"),
        (bearer(url="https://me:hunter2@a.test"), "password"),
        (oauth(expires_at="2020-01-01T00:00:00Z"), "future"),
        (oauth(expires_at="2999-01-01T00:00:00"), "timezone"),
        (oauth(client={"type": "client_secret_post"}), "client_secret"),
        (variable("hunter2" * 3000), "secret_value"),
        (variable(["hunter2"]), "secret_value"),
        (variable(name="A=hunter2"), "secret_name"),
        (variable(name="https_proxy"), "for itself"),
        (variable(name="NODE_OPTIONS"), "for itself"),
        (variable(hosts=["a.test:443"]), "port"),
        (variable(hosts=[f"h{n}.test" for n in range(17)]), "16"),
        (variable(injection_location={}), "header or body"),
    ]:
        response = api.http.post(f"/v1/vaults/{vault.id}/credentials", json={"auth": auth})
        assert response.status_code == (400 if cause else 200), (auth, response.text)
        assert (cause or "") in response.text and "hunter2" not in response.text


def test_a_credential_is_reached_only_through_its_vault_and_workspace(api, shared_corral, vault, credentials):
    made, other = credentials.create(vault.id, auth=oauth()), api.beta.vaults.create(display_name="other")
    for action in ("retrieve", "update", "archive", "delete", "mcp_oauth_validate"):
        for client, vault_id in ((credentials, other.id), (shared_corral.beta.vaults.credentials, vault.id)):
            with pytest.raises(anthropic.NotFoundError):
                getattr(client, action)(made.id, vault_id=vault_id)
    with pytest.raises(anthropic.NotFoundError, match="vault"):
        shared_corral.session(vault_ids=[vault.id])
    assert api.session(vault_ids=[other.id, vault.id]).get().vault_ids == [other.id, vault.id]
    assert credentials.delete(made.id, vault_id=vault.id).vault_credential_id == made.id
