import anthropic
import pytest


@pytest.mark.parametrize("config", [None, {"type": "cloud", "networking": None}, {"type": "anthropic_cloud"}])
def test_the_default_environment_is_filled_in(api, config):
    made = api.environment(config=config, description="")
    assert (made.config.type, made.config.networking.type, made.config.packages.pip) == ("cloud", "unrestricted", [])
    assert (made.description, made.scope) == ("", "organization")
    assert list(api.beta.environments.list()) == [made] == [api.beta.environments.retrieve(made.id)]


def test_an_update_merges_the_config_by_field(api):
    limited = {"type": "limited", "allowed_hosts": ["API.example.com"]}
    made = api.environment(config={"type": "cloud", "networking": limited}, metadata={"a": "1", "b": "2"})
    update = api.beta.environments.update
    assert update(made.id, config={"type": "cloud"}).config == made.config
    new = update(made.id, config={"type": "cloud", "networking": {"type": "limited", "allow_mcp_servers": True}})
    assert (new.config.networking.allowed_hosts, new.config.networking.allow_mcp_servers) == (["api.example.com"], True)
    assert update(made.id, metadata={"a": "", "c": "3"}).metadata == {"b": "2", "c": "3"}


def test_a_refused_update_carries_its_code(api):
    made = api.environment()

    def code_of(**fields):
        with pytest.raises(anthropic.BadRequestError) as refusal:
            api.beta.environments.update(made.id, **fields)
        return refusal.value.body["error"]["details"]["error_code"]

    assert code_of(config={"type": "self_hosted"}) == "invalid_config_type_change"
    assert code_of(scope="account") == "unsupported"
    api.beta.environments.archive(made.id)
    assert code_of(name="new") == "environment_archived"


def test_an_environment_is_deleted_only_once_no_session_needs_it(api):
    made = api.environment()
    session = api.session(environment=made)
    with pytest.raises(anthropic.ConflictError, match=session.id):
        api.beta.environments.delete(made.id)
    session.api.archive(session.id)
    assert api.beta.environments.delete(made.id).environment_id == made.id
    with pytest.raises(anthropic.NotFoundError):
        api.beta.environments.retrieve(made.id)
