import pytest

from corral.sandbox import lifecycle
from corral.sandbox.backend import Spec
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits, SandboxSettings
from tests.support.sandboxes import Box


@pytest.fixture
async def start(tmp_path):
    boxes = []

    async def start(name="session", *, backend=None, limits=None, **spec):
        folder = Folder(tmp_path / "data" / name)
        spec = Spec(f"life{len(boxes)}", folder, Limits(**limits or {}), **spec)
        boxes.append(
            Box(await lifecycle.start(lifecycle.choose_backend(SandboxSettings(sandbox=backend)), spec), folder)
        )
        return boxes[-1]

    yield start
    for box in boxes:
        await box.sandbox.stop()
        box.folder.remove()


@pytest.fixture
async def box(start):
    return await start()
