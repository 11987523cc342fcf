"""The text of environment keys and work tokens. Each names its record, which keeps only a digest of it."""

import re
import secrets

KEY, WORK = "crlenv_", "crlwork_"

_FORM = re.compile(r"crl[a-z]+_(\w{1,64})\.(\w{1,64})\.(\w{1,64})\.[\w-]{43}", re.ASCII)


def new(prefix: str, workspace_id: str, record_key: str) -> str:
    return f"{prefix}{workspace_id}.{record_key.replace('@', '.')}.{secrets.token_urlsafe(32)}"


def address(token: str) -> tuple[str, str] | None:
    """The workspace, and the key of the record."""
    return (found[1], f"{found[2]}@{found[3]}") if (found := _FORM.fullmatch(token)) else None
