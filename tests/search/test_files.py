"""`search_files`: on a real server, and its index on both databases."""

import base64
import io
import re

import pytest
from PIL import Image

from corral.models import Models, ModelSettings
from corral.search import files
from corral.search.files import File, FileSearch
from corral.store import sessions, tables
from corral.testing import Call
from tests.models.support import pdf
from tests.support.server import Corral, bash

CONFIG = """
[roles]
embedding = "local"

[models.blind]
provider = "PROVIDER"
context_window = 100000
images = false
"""
SEARCHING = {"context": {"tools": ["search_files"]}}


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    corral = Corral(tmp_path_factory.mktemp("corral"))
    corral.configure(CONFIG.replace("PROVIDER", re.search(r'provider = "(.*)"', corral.model.config())[1]))
    with corral:
        yield corral


def searched(session, query, *, after=None):
    session.do([*([bash(after)] if after else []), Call("search_files", {"query": query})])
    return session.corral.model.requests[-1].results[-1]


def places(result):
    return re.findall(r"^\[(/.*)\]$", result, re.MULTILINE)


def test_the_workspace_and_memory_are_searched_by_words_and_by_meaning(hybrid):
    store = hybrid.beta.memory_stores.create(name="lessons")
    hybrid.beta.memory_stores.memories.create(store.id, path="/deploy.md", content="Never release on a Friday.")
    memory = {"type": "memory_store", "memory_store_id": store.id}
    session = hybrid.session(hybrid.agent(extra_body=SEARCHING), resources=[memory])
    writing = r"""
        mkdir -p build node_modules; echo build/ > .gitignore; ln -s /etc/passwd link
        echo 'Authentication fails once a password has expired.' | tee notes.md build/copy node_modules/copy
        echo 'The button should be blue.' > style.md; (seq 3000; echo MAX_RETRIES = 3) > long.py
    """

    assert places(searched(session, "why can't people sign in", after=writing))[0] == "/workspace/notes.md, line 1"
    assert not [place for place in places(searched(session, "Authentication root")) if re.search("copy|link", place)]
    assert places(searched(session, "friday"))[0] == "/mnt/memory/lessons/deploy.md, line 1"
    line, text = re.match(r"\[/workspace/long.py, line (\d+)\]\n(.*)", searched(session, "MAX_RETRIES")).groups()
    assert line == text

    result = searched(session, "password", after="rm notes.md; echo 'A password is a secret.' > style.md")
    assert places(result)[0] == "/workspace/style.md, line 1" and "expired" not in result


@pytest.mark.parametrize("model", ["scripted", "blind"])
def test_a_hit_in_a_pdf_is_its_page_for_a_model_that_can_see(hybrid, model):
    uploads = {"manual.PDF": pdf("Safety notes", "The wiring diagram"), "locked.pdf": pdf("wiring", password="x")}
    ids = [hybrid.beta.files.upload(file=(name, content)).id for name, content in uploads.items()]
    resources = [{"type": "file", "file_id": file_id} for file_id in ids]
    session = hybrid.session(hybrid.agent(model, extra_body=SEARCHING), resources=resources)

    result = searched(session, "wiring")

    assert result.startswith(f"[/mnt/session/uploads/{ids[0]}, page 2]\nThe wiring diagram")
    images = hybrid.model.requests[-1].texts("image")
    assert bool(images) == (model == "scripted")
    for image in images[:1]:
        page = Image.open(io.BytesIO(base64.b64decode(image.partition(",")[2])))
        assert page.size == (1400, 1400) and page.convert("L").getextrema() == (0, 255)


@pytest.mark.anyio
async def test_only_what_has_changed_is_read_and_the_index_goes_with_its_session(log, monkeypatch):
    search, read = FileSearch(log.store, Models(ModelSettings(), {})), []

    async def find(query, contents):
        def file(name):
            async def content():
                read.append(name)
                return contents[name]

            return File(f"/workspace/{name}", repr(contents[name]), len(contents[name]), content)

        read.clear()
        found = await search.find(log.workspace_id, log.id, list(map(file, contents)), query, 5)
        return [(hit.file.path.removeprefix("/workspace/"), hit.passage) for hit in found.hits], found

    start = {"a.txt": b"\xef\xbb\xbfkiwi\r\nfig", "b.txt": b"plum \xff", "logo.png": b"\0kiwi", "bad.pdf": b"%PDF kiwi"}
    assert (await find("kiwi", start))[0] == [("a.txt", "kiwi\nfig")]
    assert ((await find("logo", start))[0], read) == ([("logo.png", "")], [])
    assert ((await find("kiwi plum", start | {"a.txt": b"pear"}))[0], read) == ([("b.txt", "plum \ufffd")], ["a.txt"])

    monkeypatch.setattr(files, "CATCH_UP_SECONDS", 0)
    monkeypatch.setattr(files, "MOST_FILES", 100)
    many = {f"{number}.txt": b"item%d" % number for number in range(110)}
    hits, found = await find("item99", many)
    assert (hits, found.waiting, found.left_out) == ([], 36, 10)
    assert (await find("item99", many))[0] == [("99.txt", "item99")]

    await log.store.write(log.workspace_id, lambda tx: sessions.remove(tx, log.id))
    for table in (tables.passages, tables.search_indexes):
        assert not await log.store.read(log.workspace_id, lambda tx, table=table: tx.run(table.select()).all())
