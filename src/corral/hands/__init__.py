"""The sandbox tools, and the placing of each session's sandbox.

`toolset` offers the `tools`. Each call goes through its session's `hand`, which finds or starts the sandbox, and
`checkpoints` saves what it wrote.
"""

from corral.hands.errands import Errand, Errands
from corral.hands.grants import GrantSource, Networking
from corral.hands.toolset import Hands

__all__ = ["Errand", "Errands", "GrantSource", "Hands", "Networking"]
