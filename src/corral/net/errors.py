"""Why a connection was not made."""

from corral.domain.errors import CorralError, Forbidden


class Denied(Forbidden):
    """A rule forbids it. The message names the rule, and so does `rule`."""

    def __init__(self, rule: str, reason: str) -> None:
        super().__init__(f"{reason} (rule: {rule})", code="egress_denied")
        self.rule = rule


class Unreachable(CorralError):
    """The rules allow it, but the name did not resolve or the host did not answer."""

    status = 502
