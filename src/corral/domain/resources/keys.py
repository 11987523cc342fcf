"""API keys, and reports of what they have spent."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from corral.domain.wire import Wire

REMEMBERED_SECONDS = 1
"""How long a server goes by what it has read of a key, and so may miss a change that another process has made."""

Role = Literal["read_only", "member", "admin"]
"""Each may do all that the one before it may."""

Grouping = Literal["key", "agent", "model", "session", "day"]


class KeyParams(Wire):
    """In an update, what is left out stays as it is, and null clears."""

    name: Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^\P{Cc}*$")] | None = None
    role: Role = "member"
    expires_at: AwareDatetime | None = None
    monthly_cap_usd: Annotated[float, Field(ge=0, le=1e9, strict=True)] | None = None
    requests_per_minute: Annotated[int, Field(ge=1, le=10**9, strict=True)] | None = None


class Key(KeyParams):
    type: Literal["api_key"] = "api_key"
    id: str
    status: Literal["active", "expired", "revoked"] = "active"
    hint: str | None = None
    created_at: datetime | None = None
    revoked_at: datetime | None = None
    last_used_at: datetime | None = None
    spent_usd: float = Field(default=0, description="In this calendar month, by UTC.")


class NewKey(Key):
    key: str = Field(description="Shown only this once.")


ENVIRONMENT_KEY = Key.model_construct(id="apikey_environment", name="CORRAL_API_KEY", role="admin")
"""Stands for the key in that variable, which is not in the database."""


class UsageRow(Wire):
    id: str | None = None
    name: str | None = None
    sessions: int
    requests: int
    unpriced_requests: int = Field(description="Those to models without a price, which `cost_usd` leaves out.")
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float


class UsageReport(Wire):
    type: Literal["usage_report"] = "usage_report"
    by: Grouping
    since: datetime
    until: datetime | None
    data: list[UsageRow]
    total: UsageRow
