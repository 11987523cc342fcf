"""The six sandbox tools as a worker has them. The brain logs a call, and waits for the result as for a client's."""

from dataclasses import dataclass, replace

from corral.domain.calls import Conduct, Recovery
from corral.domain.hands import OWN, on_hand
from corral.domain.messages import ToolSpec
from corral.domain.profile import Profile
from corral.domain.resources.tools import PermissionPolicy
from corral.domain.scope import Scope
from corral.hands.catalogue import KINDS, Kind
from corral.ports import Call, Offer, Outcome, Tool
from corral.sandbox.settings import Limits

_PROMPT = (
    "Your shell and file tools run on a machine of the user's own, in a working directory that they have prepared. "
    "Use relative paths: the file tools reach only that directory and any memory folders."
)
_FOR_A_HAND = "On a machine of the user's own, file tools take relative paths, and grep only pattern and path."
_DETAILS = {
    "bash": "The directory and variables last from one call to the next. There is no terminal and no input. A "
    "command is killed after about five minutes, or after timeout_ms, and the shell then needs a restart.",
    "read": "Text comes as it is, without line numbers. Images and PDFs are shown as themselves.",
    "write": "Missing directories are made.",
    "edit": "old_string must match exactly, and only once unless replace_all is true.",
    "glob": "Gives up to 200 paths, newest first. The pattern must be relative.",
    "grep": "Gives each matching line as path:line:text.",
}
_LACKING = ("glob", "ignore_case")
_PATHS = {"file_path": {"type": "string"}, "path": {"type": "string"}, "pattern": {"type": "string"}}


@dataclass(eq=False)
class _WorkerTool(Tool):
    spec: ToolSpec
    conduct: Conduct
    permission: PermissionPolicy

    async def run(self, call: Call) -> Outcome:
        raise AssertionError("the brain never runs a client's call")


class WorkerTools:
    def __init__(self) -> None:
        self._specs = {(kind.name, brief): _spec(kind, brief) for kind in KINDS for brief in (False, True)}

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        hands = {name: each.id for name, each in {OWN: scope.environment, **scope.hands}.items() if each.is_self_hosted}
        if not (hands and (toolset := scope.agent.toolset)):
            return Offer()
        tools = [
            _WorkerTool(
                replace(self._specs[kind.name, profile.short_prompt], name=on_hand(kind.name, name)),
                Conduct(recovery=Recovery.CLIENT, worker=environment_id),
                config.permission_policy,
            )
            for name, environment_id in hands.items()
            for kind in KINDS
            if (config := toolset.config(kind.name)).enabled
        ]
        return Offer(tools, _PROMPT if OWN in hands else _FOR_A_HAND) if tools else Offer()


def _spec(kind: Kind, brief: bool) -> ToolSpec:
    properties = {name: _PATHS.get(name, shape) for name, shape in kind.properties.items() if name not in _LACKING}
    return replace(kind, details=_DETAILS[kind.name], properties=properties).spec(Limits(), brief=brief)
