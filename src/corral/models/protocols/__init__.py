"""One module for each wire protocol. It writes a prompt as a request, and reads frames into a draft."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from corral.domain.json import JsonObject
from corral.models.draft import Draft
from corral.models.prompt import Prompt


@dataclass(frozen=True, slots=True)
class Post:
    path: str
    body: JsonObject
    headers: dict[str, str] = field(default_factory=dict)


class Reader(Protocol):
    done: bool
    """The provider has said that the reply is complete."""

    def read(self, frame: JsonObject) -> None:
        """Raises StreamError for a frame that reports one."""


@dataclass(frozen=True, slots=True)
class Adapter:
    write: Callable[[Prompt], Post]
    reader: Callable[[Draft], Reader]


def given(**fields: object) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
