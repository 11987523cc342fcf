import pytest
from fastapi import FastAPI, Request

from corral.api.errors import handle_errors
from corral.domain.errors import CorralError, Unavailable, Unconfirmed

KEYED = [(b"idempotency-key", b"one")]


@pytest.mark.parametrize(
    ("error", "method", "headers", "advice"),
    [
        (Unavailable("Away."), "POST", [], "true"),
        (Unconfirmed(), "POST", [], "false"),
        (Unconfirmed(), "POST", KEYED, "true"),
        (Unconfirmed(), "DELETE", KEYED, "false"),
    ],
)
async def test_a_retry_is_advised_only_if_it_cannot_take_effect_twice(error, method, headers, advice):
    handle_errors(app := FastAPI())
    request = Request({"type": "http", "method": method, "headers": headers, "state": {"request_id": "req_one"}})
    response = await app.exception_handlers[CorralError](request, error)
    assert (response.status_code, response.headers["x-should-retry"]) == (503, advice)
