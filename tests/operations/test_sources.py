import base64
import io

import anthropic
import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from tests.support.server import Corral, only

BLIND = '[models.blind]\nprovider = "{}"\ncontext_window = 100000\nimages = false\npdfs = false\n'


@pytest.fixture(scope="module")
def served(tmp_path_factory, origin):
    corral = Corral(tmp_path_factory.mktemp("corral"))
    provider = corral.model.config().partition("[providers.")[2].partition("]")[0].strip('"')
    corral.configure(BLIND.format(provider) + origin.config)
    with corral:
        yield corral


def png():
    Image.new("RGB", (8, 8), "red").save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def pdf(words):
    writer, drawing = PdfWriter(), StreamObject()
    page = writer.add_blank_page(200, 200)
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Courier")}
    )
    fonts = DictionaryObject({NameObject("/F"): font})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    drawing.set_data(f"BT /F 12 Tf 10 10 Td ({words}) Tj ET".encode())
    page.replace_contents(drawing)
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def from_file(corral, kind, name, content):
    return {"type": kind, "source": {"type": "file", "file_id": corral.beta.files.upload(file=(name, content)).id}}


def from_url(kind, url):
    return {"type": kind, "source": {"type": "url", "url": url}}


def message(*blocks):
    return {"type": "user.message", "content": list(blocks)}


def test_files_and_urls_reach_the_model_and_are_shown_as_they_were_sent(served, origin):
    origin.pages |= {"/moved": (302, {"location": "/a.pdf"}), "/a.pdf": (200, {}, pdf("Profit"))}
    media = [from_file(served, "image", "a.png", png()), from_url("document", f"{origin.url}/moved")]
    session = served.session()
    session.turn(message(*media, from_file(served, "document", "a.CSV", "\ufeffmonth,año\r\n".encode())))
    served.beta.files.delete(media[0]["source"]["file_id"])
    session.turn("again")
    request = served.model.requests[-1]
    assert request.texts("image") == [f"data:image/png;base64,{base64.b64encode(png()).decode()}"]
    assert len(request.texts("document")) == 1 and any("month,año" in text for text in request.texts("user"))
    shown = only(session.history(), "user.message")[0].content
    assert [block.source.to_dict() for block in shown[:2]] == [block["source"] for block in media]
    assert [path for path, _ in origin.seen].count("/a.pdf") == 1


def test_a_model_that_takes_no_media_gets_text_or_a_note(served):
    blocks = from_file(served, "document", "a.pdf", pdf("Profit rose")), from_file(served, "image", "a.png", png())
    served.session(served.agent(model="blind")).turn(message(*blocks))
    request = served.model.requests[-1]
    text = "".join(request.texts("user"))
    assert "Profit rose" in text and "cannot see images" in text
    assert not request.texts("image") and not request.texts("document")


def test_a_url_that_fails_is_reported_and_the_turn_goes_on(served, origin):
    origin.pages |= {
        "/gone": (410, {}),
        "/huge": (200, {"content-length": 2**30}, b"x"),
        "/away": (302, {"location": origin.forbidden_url}),
        "/zip": (200, {"content-type": "application/zip"}, b"PK"),
    }
    urls = [f"{origin.url}/{path}?signature=hunter2" for path in ("gone", "huge", "away", "zip")] + ["nonsense"]
    events = served.session().turn(message(*(from_url("document", url) for url in urls)))
    errors, (sent,) = [event.error for event in only(events, "session.error")], only(events, "user.message")
    assert [(error.type, error.event_id, error.content_index) for error in errors] == [
        ("media_download_failed_error", sent.id, index) for index in range(len(urls))
    ]
    told = "".join(served.model.requests[-1].texts("user"))
    for error, cause in zip(errors, ("410", "larger than", "rule:", "a PDF or text", "protocol"), strict=True):
        assert cause in error.message and error.message in told
    assert "hunter2" not in told and events[-1].stop_reason.type == "end_turn"


def test_a_file_that_cannot_be_a_block_is_refused(served):
    session = served.session()
    with pytest.raises(anthropic.NotFoundError, match="file_none"):
        session.send(message({"type": "image", "source": {"type": "file", "file_id": "file_none"}}))
    for name, content in (("a.xlsx", b"PK"), ("a.txt", b"x" * 2**21)):
        with pytest.raises(anthropic.BadRequestError, match="Mount it as a session resource"):
            session.send(message(from_file(served, "document", name, content)))
    assert not session.history()
