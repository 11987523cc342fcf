"""Reads a multipart upload as it arrives, so that a file of any size takes little memory."""

from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from corral.domain.errors import Invalid, TooLarge

_LARGEST_REST = 64 * 2**10  # Everything but the file: boundaries, headers and other fields.
_LONGEST_NAME = 500


class Upload:
    """A form with one part named `file`. The attributes are complete once `content` has been read to its end."""

    def __init__(self, request: Request, limit: int) -> None:
        self.filename = self.content_type = ""
        self.fields: dict[str, str] = {}
        self._request, self._limit = request, limit
        if int(request.headers.get("content-length", 0)) > limit + _LARGEST_REST:
            raise self._too_large()
        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            raise Invalid("The body must be multipart/form-data, with the file in a part named `file`.")
        self._boundary = options[b"boundary"]
        self._headers: list[tuple[bytearray, bytearray]] = []
        self._parts: dict[str, bytearray] = {}
        self._part = bytearray()
        self._complete = False

    async def content(self) -> AsyncIterator[bytes]:
        received = size = 0
        try:
            parser = self._parser()
            async for chunk in self._request.stream():
                parser.write(chunk)
                file = self._parts.get("file", bytearray())
                received, size = received + len(chunk), size + len(file)
                if size > self._limit:
                    raise self._too_large()
                if received - size > _LARGEST_REST:
                    raise TooLarge(f"Apart from `file`, the form may have at most {_LARGEST_REST // 2**10} KiB.")
                yield bytes(file)
                file.clear()
        except FormParserError as error:
            raise Invalid(f"The multipart body is malformed: {error}") from None
        if not self._complete:
            raise Invalid("The multipart body ends before its last boundary.")
        if self._parts.pop("file", None) is None:
            raise Invalid("file: the form has no part with this name")
        self.fields = {name: value.decode(errors="replace") for name, value in self._parts.items()}

    def _parser(self) -> MultipartParser:
        return MultipartParser(
            self._boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_begin": lambda: self._headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, start, end: self._headers[-1][0].extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._headers[-1][1].extend(data[start:end]),
                "on_headers_finished": self._begin_part,
                "on_part_data": lambda data, start, end: self._part.extend(data[start:end]),
                "on_end": self._end,
            },
        )

    def _begin_part(self) -> None:
        headers = {bytes(name).lower(): bytes(value) for name, value in self._headers}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        name = options.get(b"name", b"").decode(errors="replace")
        if name in self._parts:
            raise Invalid(f"{name[:80]}: the form has more than one part with this name")
        self._part = self._parts[name] = bytearray()
        if name == "file":
            self.filename = options.get(b"filename", b"").decode(errors="replace")
            self.content_type = headers.get(b"content-type", b"").decode(errors="replace")
            if len(self.filename) > _LONGEST_NAME or any(character < " " for character in self.filename):
                raise Invalid(f"file: its name may have at most {_LONGEST_NAME} characters, and no control characters")

    def _end(self) -> None:
        self._complete = True

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The file is larger than the limit of {self._limit // 2**20} MiB.")
