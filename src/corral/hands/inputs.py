"""What each tool takes. The names are the API's, since clients read them from events."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from corral.domain.wire import Wire


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _ordered(lines: list[int]) -> list[int]:
    first, last = lines
    if first < 0 or 0 < last < first:
        raise ValueError("must be [first, last], counting from 1; a last of -1 means the end")
    return [max(first, 1), last]


_Path = Annotated[str, Field(max_length=4096), AfterValidator(_without_nul)]
_Named = Annotated[_Path, Field(min_length=1)]


class Bash(Wire):
    command: Annotated[str, Field(max_length=4_000_000), AfterValidator(_without_nul)] = ""
    restart: bool = False
    timeout_ms: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.command.strip() or self.restart):
            raise ValueError("command: required, unless restart is true")
        return self


class Read(Wire):
    file_path: _Named
    view_range: Annotated[list[int], Field(min_length=2, max_length=2), AfterValidator(_ordered)] | None = None


class Write(Wire):
    file_path: _Named
    content: str


class Edit(Wire):
    file_path: _Named
    old_string: Annotated[str, Field(min_length=1)]
    new_string: str
    replace_all: bool = False

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.old_string == self.new_string:
            raise ValueError("new_string: must differ from old_string")
        return self


class Glob(Wire):
    pattern: _Named
    path: _Path | None = None


class Grep(Glob):
    glob: _Path | None = None
    ignore_case: bool = False
