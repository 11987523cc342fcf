import http.client

import anthropic
import pytest
from starlette.requests import Request

from corral.api.uploads import Upload
from corral.domain.errors import TooLarge
from corral.domain.resources.files import LARGEST_FILE

FORM = {"content-type": "multipart/form-data; boundary=b"}
END = b"--b--\r\n"


def part(disposition, content=b"x"):
    return f"--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + content + b"\r\n"


FILE = part('name="file"; filename="a.txt"')


def test_an_upload_is_described_kept_and_deleted(api):
    file = api.beta.files.upload(file=("sales.csv", b"3\n4\n", "text/csv"), expires_in_seconds=3600)
    assert (file.filename, file.mime_type, file.size_bytes, file.downloadable) == ("sales.csv", "text/csv", 4, False)
    assert (file.expires_at - file.created_at).total_seconds() == 3600
    assert api.beta.files.retrieve_metadata(file.id) == file
    with pytest.raises(anthropic.BadRequestError, match="file_not_downloadable"):
        api.beta.files.download(file.id)
    assert api.beta.files.delete(file.id).type == "file_deleted"
    assert not list(api.beta.files.list())
    for gone in (api.beta.files.retrieve_metadata, api.beta.files.delete, api.beta.files.download):
        with pytest.raises(anthropic.NotFoundError):
            gone(file.id)


def test_a_file_keeps_its_base_name_and_gets_a_type(api):
    for given, claimed, name, mime_type in [
        ("../../etc/Plan.MD", "application/octet-stream", "Plan.MD", "text/markdown"),
        ("C:\\books\\año 売上.csv", "Text/CSV; charset=utf-8", "año 売上.csv", "text/csv"),
        ("", "application/pdf", "unnamed.pdf", "application/pdf"),
        ("..", "<script>", "unnamed", "application/octet-stream"),
    ]:
        file = api.beta.files.upload(file=(given, b"", claimed))
        assert (file.filename, file.mime_type, file.size_bytes) == (name, mime_type, 0)


def test_files_page_by_cursor_and_by_id(api):
    ids = [api.beta.files.upload(file=(f"{n}.txt", b"x")).id for n in range(5)][::-1]
    assert [file.id for file in api.beta.files.list(limit=2)] == ids
    assert [file.id for file in api.beta.files.list(ids=[ids[3], "file_none", ids[1], ids[1]])] == [ids[1], ids[3]]

    def page(**query):
        found = api.http.get("/v1/files", params={"limit": 2, **query}).json()
        assert (found["first_id"], found["last_id"]) == (found["data"][0]["id"], found["data"][-1]["id"])
        return [file["id"] for file in found["data"]], found["has_more"]

    assert [page(), page(after_id=ids[2])] == [(ids[:2], True), (ids[3:], False)]
    assert [page(before_id=ids[4]), page(before_id=ids[2])] == [(ids[2:4], True), (ids[:2], False)]
    api.beta.files.delete(ids[1])
    assert page(after_id=ids[1]) == (ids[2:4], True)
    for query in ({"ids[]": ids[0], "limit": 1}, {"after_id": ids[0], "before_id": ids[2]}, {"page": "x"}):
        assert api.http.get("/v1/files", params=query).status_code == 400


def test_another_workspace_cannot_see_or_mount_a_file(api, shared_corral):
    file = api.beta.files.upload(file=("a.txt", b"x"))
    assert shared_corral.http.get(f"/v1/files/{file.id}").status_code == 404
    with pytest.raises(anthropic.NotFoundError):
        shared_corral.session(resources=[{"type": "file", "file_id": file.id}])


def test_a_repeated_upload_makes_one_file(api):
    once = {"idempotency-key": "upload"}
    first, second = (api.beta.files.upload(file=("a.txt", b"x"), extra_headers=once) for _ in range(2))
    assert list(api.beta.files.list()) == [first] == [second]
    with pytest.raises(anthropic.BadRequestError, match="different request"):
        api.beta.files.upload(file=("a.txt", b"y"), extra_headers=once)


def test_a_bad_form_is_refused_with_its_cause(api):
    for body, cause in [
        (FILE, "ends before"),
        (b"--b\r\nno header\r\n\r\n", "malformed"),
        (part('name="other"') + END, "no part with this name"),
        (FILE + FILE + END, "more than one"),
        (FILE + part('name="purpose"') + END, "purpose: unknown field"),
        (FILE + part('name="expires_in_seconds"', b"5") + END, "expires_in_seconds"),
        (part('name="file"; filename="a\0b"') + END, "control characters"),
        (FILE + part('name="other"', b"x" * 100_000) + END, "at most 64 KiB"),
    ]:
        reply = api.http.post("/v1/files", content=body, headers=FORM)
        assert reply.is_client_error and cause in reply.json()["error"]["message"]
    assert "multipart/form-data" in api.http.post("/v1/files", json={}).text
    assert not list(api.beta.files.list()) and not list(api.data.glob("blobs/*/drafts/*"))


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(api):
    connection = http.client.HTTPConnection("127.0.0.1", api.port, timeout=30)
    connection.request("POST", "/v1/files", headers=FORM | {"x-api-key": api.key, "content-length": 2 * LARGEST_FILE})
    reply = connection.getresponse()
    assert reply.status == 413 and b"500 MiB" in reply.read()
    connection.close()


async def test_an_upload_of_unknown_length_is_read_in_pieces_up_to_the_limit():
    async def read(content, limit):
        pieces = [bytes([byte]) for byte in part('name="file"', content) + END]

        async def receive():
            return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

        request = Request({"type": "http", "headers": [(b"content-type", FORM["content-type"].encode())]}, receive)
        return b"".join([chunk async for chunk in Upload(request, limit).content()])

    assert await read(b"\r\n--\r\n-b", limit=8) == b"\r\n--\r\n-b"
    with pytest.raises(TooLarge):
        await read(b"123456789", limit=8)
