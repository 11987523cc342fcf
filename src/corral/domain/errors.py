"""Errors whose message is written for the person who caused them, and can be shown as it is."""

from typing import ClassVar


class CorralError(Exception):
    status: ClassVar[int] = 500
    kind: ClassVar[str] = "api_error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.fields: dict[str, str] = {}
        """What the API's error has beside its type and message."""


class Invalid(CorralError):
    """The input is malformed, or the object is in the wrong state for it."""

    status = 400
    kind = "invalid_request_error"


class Unsupported(Invalid):
    """A feature of the API that Corral does not have."""

    def __init__(self, feature: str) -> None:
        super().__init__(f"Corral does not support {feature}.", code="unsupported")


class Unauthenticated(CorralError):
    status = 401
    kind = "authentication_error"


class CapReached(CorralError):
    status = 402
    kind = "billing_error"


class Forbidden(CorralError):
    status = 403
    kind = "permission_error"


class NotFound(CorralError):
    status = 404
    kind = "not_found_error"


class Conflict(CorralError):
    status = 409
    kind = "invalid_request_error"


class TooLarge(CorralError):
    status = 413
    kind = "request_too_large"


class RateLimited(CorralError):
    status = 429
    kind = "rate_limit_error"

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Unavailable(CorralError):
    """The disk is full or the database is away. Nothing was changed, and a retry may work."""

    status = 503


class Unconfirmed(Unavailable):
    """The exception to "nothing was changed": whoever was making the change went away, so a retry may double it."""

    def __init__(self, who: str = "The database") -> None:
        super().__init__(f"{who} did not confirm the change, which may have been saved. Check before you repeat it.")


class HandedOver(Unavailable):
    """This node is shutting down, and leaves the work to another."""

    def __init__(self) -> None:
        super().__init__("This node is shutting down.")


class Misconfigured(CorralError):
    """The operator has to change a setting, or install something."""
