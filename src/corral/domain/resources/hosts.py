"""Host names, as the API's allow and block lists hold them."""

import re
from typing import Annotated

from pydantic import AfterValidator

_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_PATTERN = re.compile(rf"(?:\*\.)?{_LABEL}(?:\.{_LABEL})*")


def _host_pattern(value: str) -> str:
    host = value.lower().removesuffix(".")
    if len(host) > 253 or not _PATTERN.fullmatch(host):
        raise ValueError("must be a host such as api.example.com or *.example.com, with no scheme, port or path")
    return host


HostPattern = Annotated[str, AfterValidator(_host_pattern)]
