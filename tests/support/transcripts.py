"""A thread without a server: events are made by hand, and needs are met on the spot."""

from pydantic_core import to_json

from corral.context import Transcript, View, project
from corral.context.handoff import Summary, compaction
from corral.context.needs import Cut, Halt, Log
from corral.context.policies import BUILT_IN
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.events.calls import CallPlan, ToolUse
from corral.domain.events.inputs import UserMessage
from corral.domain.events.model import (
    AgentMessage,
    ContextConfigured,
    ModelUsage,
    RequestEnd,
    Requester,
    RequestStart,
    Setup,
)
from corral.domain.messages import Text, ToolResult, ToolSpec
from corral.domain.profile import Profile
from corral.store.log import Entry

BASH = ToolSpec("bash", "Runs a command.", {"type": "object"})


def stored(event):
    """The event as a later brain would read it."""
    private = to_json(event.private).decode() if getattr(event, "private", None) else None
    return Entry(0, event.id, event.type, None, True, 0, event.model_dump_json(), private)


def text_in(view):
    parts = [part for message in view.messages for part in message.parts]
    inner = [each for part in parts for each in (part.content if isinstance(part, ToolResult) else [part])]
    return "\n".join(part.text for part in inner if isinstance(part, Text))


class Thread:
    def __init__(self, policy="tiered", budget=4000, tools=(BASH,), system="Work.", **traits):
        self.transcript, self.log, self.policy = Transcript(), [], BUILT_IN[policy]
        self.summary, self.density = Summary("Some work was done."), 1
        profile = Profile(id="model", context_window=budget * 2, max_output_tokens=budget // 4, **traits)
        self.add(
            ContextConfigured(setup=Setup(profile=profile, system=system, tools=tools, policy=policy, budget=budget))
        )

    def add(self, *events):
        for event in events:
            self.log.append(event)
            self.transcript.feed(event)
        return events[-1]

    def say(self, text):
        return self.add(UserMessage(content=[TextBlock(text=text)]))

    def view(self):
        """The next request's view, or the `Halt` that stands in its way."""
        for _ in range(10):
            need = project(self.transcript, self.policy)
            if isinstance(need, View | Halt):
                return need
            if isinstance(need, Cut):
                self.add(*compaction(self.transcript, need, self.summary if need.summarise else Summary()))
            else:
                self.add(*need.events if isinstance(need, Log) else [need.answer([("sevt_0", "a passage " * 500)])])
        raise AssertionError("the projection never settles")

    def step(self, *calls, text="", also=()):
        """Each call is (tool, input, result) or (tool, input, result, is_error). Returns the view that was sent."""
        start = self.add(RequestStart(private=Requester(epoch=1)))
        view = self.view()
        if isinstance(view, Halt):
            self.add(RequestEnd(model_request_start_id=start.id, is_error=True))
            return view
        self.sent_tokens = self.transcript.tokens
        usage = ModelUsage(input_tokens=int(self.transcript.estimate * self.density))
        conduct = Conduct(recovery=Recovery.REPEATABLE)
        uses = [
            ToolUse(name=name, input=given, evaluated_permission="allow", private=CallPlan(tool=name, conduct=conduct))
            for name, given, *_ in calls
        ]
        said = [AgentMessage(content=[TextBlock(text=text)])] if text else []
        self.add(*said, *uses, RequestEnd(model_request_start_id=start.id, model_usage=usage), *also)
        self.results = [
            self.add(use.result(content=[TextBlock(text=result)], is_error=any(failed)))
            for use, (_, _, result, *failed) in zip(uses, calls, strict=True)
        ]
        return view

    def run(self, command, output="ok", failed=False):
        return self.step(("bash", {"command": command}, output, failed))

    def kinds(self):
        return [event.type for event in self.log]
