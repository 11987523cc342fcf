import pytest

from tests.support.terminal import Shell

pytestmark = pytest.mark.parametrize("module_database_url", ["sqlite"], indirect=True, scope="module")


def test_keys_are_managed_in_the_data_folder_and_through_a_server(shared_corral, tmp_path):
    local = Shell.under(tmp_path, "").within(tmp_path / "project").setting(CORRAL_DATA=str(shared_corral.data))
    key = local("keys", "create", "--name", "Ann", "--role", "Admin", "--expires", "90d", "--cap", "$20").stdout
    assert key.startswith("crl_") and key.split() == [key[:-1]]
    ann, as_ann = local.setting(CORRAL_URL=shared_corral.url, CORRAL_API_KEY=key), {"x-api-key": key.strip()}

    ann("run", "Hello.")
    heading, row, total = ann("usage", "--since", "30d").stdout.splitlines()
    assert heading.startswith("KEY") and row.startswith("Ann (") and row.split()[2:] == total.split()[2:]
    assert "$0.00" in (listed := ann("keys", "update", "Ann", "--cap", "0").stdout) and "admin" in listed
    assert "monthly cap" in ann("run", "More.", code=4).stderr

    assert shared_corral.http.get("/v1/agents", headers=as_ann).is_success
    local("keys", "revoke", "Ann")
    assert shared_corral.http.get("/v1/agents", headers=as_ann).status_code == 401
    assert [(key["name"], key["status"]) for key in local.json("keys", "ls", "--all")] == [("Ann", "revoked")]
