"""The name of a container image."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

_HOST = r"[A-Za-z0-9]+([.-]+[A-Za-z0-9]+)*(:[0-9]+)?"
_STEP = r"[a-z0-9]+([._-]+[a-z0-9]+)*"
_REFERENCE = re.compile(rf"({_HOST}/)?{_STEP}(/{_STEP})*(:\w[\w.-]*)?(@sha256:[0-9a-f]{{64}})?", re.ASCII)


def _checked(name: str) -> str:
    if name and not _REFERENCE.fullmatch(name):
        raise ValueError("must name a container image, such as python:3.13")
    return name


ImageName = Annotated[str, Field(max_length=512), AfterValidator(_checked)]
"""It may be empty."""
