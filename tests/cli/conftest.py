import pytest

from corral.testing import ScriptedProvider
from tests.support.terminal import Shell


@pytest.fixture(scope="session")
def model():
    with ScriptedProvider() as provider:
        yield provider
    assert not provider.faults


@pytest.fixture(scope="session")
def shared_shell(tmp_path_factory, model):
    shell = Shell.under(tmp_path_factory.mktemp("home"), model.config())
    shell("ls")  # Starts the server the quick way.
    yield shell
    shell("down")


@pytest.fixture
def cli(shared_shell, tmp_path):
    """A directory of the test's own, on a background server that tests share."""
    return shared_shell.within(tmp_path)


@pytest.fixture
def own_cli(tmp_path, model):
    """For tests that start, stop or kill the server."""
    shell = Shell.under(tmp_path, model.config())
    yield shell
    shell("down")


@pytest.fixture
def careful(cli):
    """The arguments that run an agent whose every call needs approval."""
    tools = "[{type: agent_toolset_20260401, default_config: {permission_policy: {type: always_ask}}}]"
    cli.write(".corral/agents/careful.md", f"---\ntools: {tools}\n---\n")
    return "run", "--agent", "careful"


@pytest.fixture
def with_client(cli):
    """The options for an agent that asks before it runs bash, and has a custom tool, `lookup`."""
    toolset = "{type: agent_toolset_20260401, configs: [{name: bash, permission_policy: {type: always_ask}}]}"
    lookup = "{type: custom, name: lookup, description: Looks up, input_schema: {type: object}}"
    cli.write("client.md", f"---\ntools: [{toolset}, {lookup}]\n---\n")
    return "--agent", "client.md"
