import pytest

from corral.sandbox import lifecycle
from corral.sandbox.backend import Spec
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits, SandboxSettings
from tests.support.podman import Podman
from tests.support.sandboxes import Box


@pytest.fixture(scope="session")
def podman():
    engine = Podman()
    yield engine
    engine.close()


@pytest.fixture
def back_end():
    """A test that is marked `on_both` gets each in turn."""
    return "bubblewrap"


@pytest.fixture
async def start(tmp_path, back_end, request):
    boxes, containers = [], request.getfixturevalue("podman").settings if back_end == "docker" else {}

    async def start(name="session", *, backend=back_end, limits=None, **spec):
        folder = Folder(tmp_path / "data" / name)
        spec = Spec(f"life{len(boxes)}", folder, Limits(**limits or {}), **spec)
        chosen = lifecycle.choose_backend(SandboxSettings(sandbox=backend, containers=containers))
        boxes.append(Box(await lifecycle.start(chosen, spec), folder))
        return boxes[-1]

    yield start
    for box in boxes:
        await box.sandbox.stop()
        box.folder.remove()


@pytest.fixture
async def box(start):
    return await start()
