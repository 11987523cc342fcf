"""A scripted model provider, for testing agents and Corral itself without a model."""

from corral.testing.provider import ScriptedProvider
from corral.testing.request import Request
from corral.testing.script import Call, Fail, Pause, Stop, Thought, follow_plan, plan

__all__ = ["Call", "Fail", "Pause", "Request", "ScriptedProvider", "Stop", "Thought", "follow_plan", "plan"]
