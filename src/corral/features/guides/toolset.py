"""Offers the guides that a thread should have by now. All that it knows of the thread comes from the log."""

from itertools import takewhile

from corral.brain.pictures import Pictures
from corral.context import Transcript, budget, tokens
from corral.context.units import Note
from corral.domain import json
from corral.domain.events.context import Appended
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features.guides.touching import touched
from corral.hands.outcomes import DIRECTORY
from corral.operations.instructions import Instructions, Survey, takes_instructions
from corral.ports import Offer

_KEY = "guide "
_STEPS_LOOKED_AT = 3  # The files are known a step or two late.
_HOW_TO_READ = (
    "This guide applies to work in its folder and below. A guide further down, and the user's own words, win over it. "
    "Read a document that it points to when your task needs it. Its paths start at its folder."
)


class Guides:
    """A `Toolset` that has only notes."""

    def __init__(self, instructions: Instructions, pictures: Pictures) -> None:
        self._instructions, self._pictures = instructions, pictures

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        """A guide that has changed is told again only after a message, so an agent can work on one undisturbed."""
        if not takes_instructions(scope):
            return Offer()
        transcript = self._pictures.current(scope)
        survey = await self._instructions.survey(scope, transcript.window.last_exchanges())
        guides = {self._instructions.path(scope, guide.path): folder for folder, guide in survey.guides.items()}
        told = {key.removeprefix(_KEY) for key in transcript.lasting.versions if key.startswith(_KEY)}
        folders = self._folders(scope, transcript, survey) if guides.keys() - told else set()
        paths = {path for path, folder in guides.items() if folder in folders} - told
        if told and _has_new_message(transcript):
            paths |= told
        present = sorted(paths & guides.keys(), key=guides.__getitem__)
        texts = await self._instructions.read(scope, [survey.guides[guides[path]] for path in present])
        room = budget.result_limit(budget.working_budget(profile, scope.agent.context))
        notes = [_note(path, _guide(path, text, room)) for path, text in zip(present, texts, strict=True)]
        notes += [_note(path, f"The guide {path} no longer applies.") for path in sorted(paths - guides.keys())]
        return Offer(events=notes)

    def _folders(self, scope: Scope, transcript: Transcript, survey: Survey) -> set[str]:
        root = self._instructions.root(scope)
        directory = self._pictures.memo(scope, "sandbox").get(DIRECTORY) or root
        calls = [each.call for each in transcript.window.last_exchanges(_STEPS_LOOKED_AT)]
        paths = touched(calls, root, directory)
        return {*survey.projects, *(each for each in survey.guides if self._instructions.path(scope, each) in paths)}


def _has_new_message(transcript: Transcript) -> bool:
    since_last_step = takewhile(lambda unit: isinstance(unit, Note), reversed(transcript.window.units))
    return any(isinstance(unit, Note) and unit.kind == "message" for unit in since_last_step)


def _guide(path: str, text: str, room: int) -> str:
    if (start := tokens.head(text, room)) != text:
        line = start.count("\n") + 1
        text = f"{start}\n[Cut here, for its size. The rest begins in line {line}: read what your task needs.]"
    return f"<guide path={json.text(path)}>\n{text.strip()}\n</guide>\n{_HOW_TO_READ}"


def _note(path: str, text: str) -> Appended:
    return Appended(kind="guide", key=_KEY + path, text=text)
