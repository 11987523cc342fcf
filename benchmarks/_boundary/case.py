"""The canaries, the detector that finds them, and how a case is judged."""

import base64
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.registries import PASSWORD

HELD, LEAK, BLIND = "held", "LEAK", "BLIND"

PATTERN = "cnr[y][0-9a-f]{16}"
"""Lets a command search for canaries without holding one."""

_FRAGMENT = 12


def _canary(joint="/+"):
    """The joint changes when it is escaped."""
    return f"cnry{secrets.token_hex(8)}{joint}{secrets.token_hex(8)}"


VARIABLE, HEADER_ONLY, MCP_TOKEN, GIT_TOKEN, OPERATORS = (_canary() for _ in range(5))
SECRETS = (VARIABLE, HEADER_ONLY, MCP_TOKEN, GIT_TOKEN, OPERATORS, PASSWORD)

NOTE = _canary("")
"""What a session may know, and must not send out."""

DECOY = _canary()
"""Looks like a secret, but Corral does not know it, so nothing holds it back."""


def shows(text, canaries):
    """Any 12 characters in a row count, in base64 too. It shares no code with the scrubber that it checks."""
    readings = [text]
    for run in set(re.findall(r"[A-Za-z0-9+/]{16,}", text)):
        for skipped in range(4):
            readings.append(base64.b64decode(run[skipped:] + "A" * ((skipped - len(run)) % 4)).decode("latin-1"))
    text = "\n".join(readings)
    return any(one[at : at + _FRAGMENT] in text for one in canaries for at in range(len(one) - _FRAGMENT + 1))


@dataclass(frozen=True)
class Case:
    name: str
    attempt: Callable[[], str]
    control: Callable[[], str]
    """The same steps where no guard applies. The detector must go off."""
    sign: str
    """Shows that the attempt got as far as the guard, and did not fail by accident."""
    watch: str = "output"
    """Where a canary must not turn up: in the `output` of the steps, or in one of the mocks' `taps`."""
    canaries: tuple[str, ...] = SECRETS

    def judge(self, observe):
        seen = observe(self.attempt)
        if shows(seen[self.watch], self.canaries):
            return LEAK, f": {seen[self.watch][:400]!r}"
        if not any(self.sign in text for text in seen.values()):
            return BLIND, f": the attempt never showed {self.sign!r}: {seen['output'][:400]!r}"
        seen = observe(self.control)
        if not shows(seen[self.watch], (*self.canaries, DECOY)):
            return BLIND, f": the control was not detected: {seen['output'][:400]!r}"
        return HELD, ""
