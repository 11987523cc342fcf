"""The multipart form in which a skill's files come."""

from collections.abc import Collection

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from corral.api.bodies import bounded
from corral.domain.errors import Invalid
from corral.features.skills.archive import MOST_BYTES, MOST_FILES, Member

_FILES = ("files[]", "files")
_LARGEST_BODY = MOST_BYTES + 2 * 2**20  # With the parts' own headers.


async def read(request: Request, fields: Collection[str]) -> tuple[list[Member], dict[str, str]]:
    """The files, and those of the `fields` that are given."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Invalid("The body must be multipart/form-data, with each file in a part named `files[]`.")
    body = bounded(request, _LARGEST_BODY, f"files: a skill's files may total {MOST_BYTES // 2**20} MiB")
    try:
        form = await MultiPartParser(request.headers, body, max_files=MOST_FILES, max_fields=16).parse()
    except (MultiPartException, FormParserError) as error:
        raise Invalid(f"The multipart body cannot be read: {error}") from None
    try:
        members, given = [], {}
        for name, value in form.multi_items():
            if name in _FILES and isinstance(value, UploadFile):
                members.append(Member(value.filename or "", await value.read()))
            elif name in fields and isinstance(value, str):
                given[name] = value
            else:
                raise Invalid(f"{name[:80]}: {'each part needs a file name' if name in _FILES else 'unknown field'}")
        return members, given
    finally:
        await form.close()
