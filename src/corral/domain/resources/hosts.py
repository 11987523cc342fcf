"""Host names, as the API's allow and block lists hold them."""

import re
from typing import Annotated

from pydantic import AfterValidator

_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_PATTERN = re.compile(rf"(?:\*\.)?{_LABEL}(?:\.{_LABEL})*")


def host_pattern(value: str) -> str:
    host = value.lower().removesuffix(".")
    if len(host) > 253 or not _PATTERN.fullmatch(host):
        raise ValueError("must be a host such as api.example.com or *.example.com, with no scheme, port or path")
    return host


def _host_with_path(value: str) -> str:
    host, slash, path = value.partition("/")
    if not re.fullmatch(r"[^\s?#*]{0,1000}", path):
        raise ValueError("its path must be plain, as in example.com/docs, with no wildcard or query")
    return host_pattern(host) + slash + path


HostPattern = Annotated[str, AfterValidator(host_pattern)]
HostWithPath = Annotated[str, AfterValidator(_host_with_path)]
