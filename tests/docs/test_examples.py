"""The pages' commands and programs, run in order against a real server."""

import inspect
from pathlib import Path

import pytest

from tests.docs import exemptions, scenes
from tests.docs.manual import PAGES, blocks
from tests.docs.reader import RUNNABLE, reading

WITH_EXAMPLES = sorted({block.page for block in RUNNABLE})


def scene_name(page):
    return Path(page).stem.lower().replace("-", "_")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=scene_name)
def test_a_reader_can_follow_the_page(page, tmp_path, request):
    scene = getattr(scenes, scene_name(page), lambda reader: None)
    _, *fixtures = inspect.signature(scene).parameters
    with reading(page, tmp_path) as reader:
        scene(reader, *map(request.getfixturevalue, fixtures))
        reader.read()


def test_every_scene_and_exemption_still_has_its_blocks():
    written = {name for name, scene in vars(scenes).items() if getattr(scene, "__module__", "") == scenes.__name__}
    assert {name for name in written if not name.startswith("_")} <= set(map(scene_name, WITH_EXAMPLES))
    assert exemptions.BLOCKS.keys() <= PAGES.keys() | set(map(str, blocks("sh", "console", "python")))


def test_a_wrong_transcript_and_an_outside_address_are_noticed(tmp_path):
    with reading("README.md", tmp_path) as reader:
        with pytest.raises(AssertionError, match=r"shows\n✓ write sq\.py"):
            reader.read()  # With no scene, the model writes nothing.
        with pytest.raises(AssertionError, match="needs a stand-in"):
            reader.localised("curl https://elsewhere.test")
