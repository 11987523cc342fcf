import base64
import itertools
import random
from io import BytesIO

import pytest
from PIL import Image

from corral.domain.messages import Media, ToolCall, ToolResult
from tests.models.support import Asker, assistant, pdf, picture, user


@pytest.fixture
def claude(models, provider):
    provider.context_window = 10**8  # The scripted provider counts base64 as text.
    return Asker(models, "scripted")


def decoded(url):
    return base64.b64decode(url.partition(",")[2])


def noise(side, seed):
    Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(side * side * 3)).save(data := BytesIO(), "PNG")
    return data.getvalue()


async def test_an_image_in_a_result_is_sent_as_what_it_is_and_loaded_once(ask, provider):
    shown = ask.media(data := picture(kind="JPEG"), "image/png")
    for _ in range(2):
        await ask(user("Look"), assistant(ToolCall("a", "read", {})), user(ToolResult("a", (shown,))))
    assert provider.requests[-1].texts("image") == ["data:image/jpeg;base64," + base64.b64encode(data).decode()]
    assert len(ask.loads) == 1


@pytest.mark.parametrize(
    ("data", "size"),
    [
        (picture((9000, 90)), (2000, 20)),
        (picture((9000, 1)), (2000, 1)),
        (picture(kind="BMP"), (8, 8)),
        (picture(kind="JPEG", mode="CMYK"), (8, 8)),
        (
            picture(
                (8, 4), kind="JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0"
            ),
            (4, 8),
        ),
        (noise(800, 0), (800, 800)),
    ],
    ids=["wide", "a line", "bitmap", "cmyk", "on its side", "heavy"],
)
async def test_an_image_is_fitted_to_the_limits(claude, provider, data, size):
    await claude(user(claude.media(data)))
    sent = decoded(provider.requests[-1].texts("image")[0])
    image = Image.open(BytesIO(sent))
    assert (image.size, image.mode) == (size, "RGB")
    assert image.format in ("PNG", "JPEG") and len(sent) <= 1 << 20


@pytest.mark.parametrize(
    ("data", "traits", "words"),
    [
        (b"", {}, "damaged"),
        (noise(50, 0)[:-2000], {}, "damaged"),
        (picture((8000, 8000), 0, mode="1"), {}, "8000 by 8000"),
        (picture(), {"images": False}, "cannot see images"),
        (b"%PDF-1.7 and no more", {}, "damaged"),
        (pdf("Secret", password="x"), {}, "password"),
        (pdf(""), {"pdfs": False}, "without text"),
    ],
    ids=["empty", "truncated", "huge", "blind model", "broken pdf", "locked pdf", "scanned pdf"],
)
async def test_what_cannot_be_shown_leaves_a_note(claude, provider, data, traits, words):
    await claude(user(claude.media(data, title="scan")), **traits)
    (item,) = provider.requests[-1].items
    assert item.kind == "user" and words in item.text and '"scan"' in item.text


async def test_a_lost_blob_leaves_a_note(claude, provider):
    await claude(user(Media("image/png", "lost")))
    assert "gone" in provider.requests[-1].texts("user")[0]


async def test_a_pdf_goes_as_a_file_when_it_can_and_as_text_when_it_cannot(claude, provider):
    report = claude.media(data := pdf("Sales rose", "Costs fell"), "application/pdf")
    await claude(user(report))
    assert decoded(provider.requests[-1].texts("document")[0]) == data
    for traits in ({"pdfs": False}, {"context_window": 8000}):
        await claude(user(report), **traits)
        assert "[Page 2]\nCosts fell" in provider.requests[-1].texts("user")[0]


async def test_the_text_of_a_long_pdf_says_where_it_was_cut(claude, provider):
    await claude(user(claude.media(pdf(*["word " * 100] * 30))), context_window=2000)
    assert provider.requests[-1].texts("user")[0].endswith("[Cut off in page 4 of 30.]")


async def test_old_images_go_in_batches_so_that_the_prefix_seldom_changes(claude, provider):
    shots = [claude.media(picture(color=(shade, 0, 0))) for shade in range(20)]
    for count in range(1, 21):
        await claude(user(*shots[:count]), max_attachments=8)
        images = provider.requests[-1].texts("image")
        assert len(images) <= 8 and decoded(images[-1]) == claude.blobs[shots[count - 1].digest]
    rewrites = sum(a.items != b.items[:-1] for a, b in itertools.pairwise(provider.requests))
    assert rewrites == 3


async def test_heavy_images_keep_the_request_under_the_size_limit(claude, provider):
    await claude(user(*[claude.media(noise(570, 0))] * 30))
    request = provider.requests[-1]
    assert request.items[-1].kind == "image" and request.tokens * 4 < 21 << 20
