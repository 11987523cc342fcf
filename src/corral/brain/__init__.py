"""The stateless loop that runs a thread: fold the log, decide, act, append.

Read `loop` first. `state` folds the log; `due` and `decide` are pure, and say what to append and what to run.
`request`, `calls` and `gates` run it, and `journal` commits what they report.
"""

from corral.brain.parts import Parts
from corral.brain.waking import Brains

__all__ = ["Brains", "Parts"]
