"""Identifiers, in the API's form: a prefix that names the kind, then random digits."""

import secrets
import time


def new_id(prefix: str) -> str:
    """Random from the first digit, so that a few digits are enough to name it in a terminal."""
    return f"{prefix}_{secrets.token_hex(12)}"


def new_event_id() -> str:
    """Starts with the time, which keeps a log's index compact. Only sequence numbers give the order."""
    return f"sevt_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"
