"""What the model is told of its skills: a line for each, and the whole of those that it has read."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from corral.brain.pictures import Pictures
from corral.context import budget, tokens
from corral.context.units import Exchange, text_of
from corral.domain import json, skill_file
from corral.domain.errors import Invalid
from corral.domain.events.context import Appended
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.domain.skill_file import LONGEST_DESCRIPTION, LONGEST_NAME, SKILL_FILE
from corral.features.skills.mount import SkillMounts
from corral.hands.outcomes import DIRECTORY
from corral.models.lru import Lru
from corral.operations.instructions import Document, Instructions, takes_instructions
from corral.ports import Offer

# Shares of the budget.
INDEX_SHARE, SKILL_SHARE = 0.15, 0.4

_INDEX = "skills of the workspace"
_HOW_TO_USE = (
    f"A skill is a folder of instructions for one kind of task. When a task fits a description below, read that "
    f"{SKILL_FILE} first, and follow it. Paths in it start at its folder."
)
_KEPT_LINES = 10_000


@dataclass(frozen=True, slots=True)
class _Known:
    path: str
    name: str
    description: str
    text: Callable[[], Awaitable[str]]


class SkillNotes:
    """A `Toolset` that has only words.

    An agent's own skills are the same in all its sessions, so they are in the prompt, whose cache those share. The
    workspace's may turn up at any step, so they are appended.
    """

    def __init__(self, mounts: SkillMounts, instructions: Instructions, pictures: Pictures) -> None:
        self._mounts, self._instructions, self._pictures = mounts, instructions, pictures
        self._described = Lru[tuple[str, str]](_KEPT_LINES)

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if not takes_instructions(scope):
            return Offer()
        transcript, room = self._pictures.current(scope), budget.working_budget(profile, scope.agent.context)
        last = transcript.window.last_exchanges()
        own = await self._own(scope)
        found = await self._found(scope, (await self._instructions.survey(scope, last)).skills)
        notes = [note for each in last for note in await self._read_in(scope, each, own + found, room * SKILL_SHARE)]
        if found or _INDEX in transcript.lasting:
            text = f"<workspace_skills>\n{_index(found, room * INDEX_SHARE) or 'None is left.'}\n</workspace_skills>"
            notes.append(Appended(kind="skills", key=_INDEX, text=text))
        return Offer(prompt=_index(own, room * INDEX_SHARE), events=notes)

    async def _own(self, scope: Scope) -> list[_Known]:
        return [
            _Known(
                f"{each.folder}/{SKILL_FILE}",
                each.version.name,
                each.version.description,
                partial(self._mounts.instructions, scope, each.version),
            )
            for each in await self._mounts.attached(scope)
        ]

    async def _found(self, scope: Scope, documents: Sequence[Document]) -> list[_Known]:
        async def text(document: Document) -> str:
            return (await self._instructions.read(scope, [document]))[0]

        described = {each: self._described.get((scope.workspace_id, each)) for each in documents}
        new = [each for each, known in described.items() if not known]
        for each, content in zip(new, await self._instructions.read(scope, new), strict=True):
            described[each] = known = _describe(content, each.path.split("/")[-2])
            self._described.put((scope.workspace_id, each), known)
        return [
            _Known(self._instructions.path(scope, each.path), *known, partial(text, each))
            for each, known in described.items()
            if known
        ]

    async def _read_in(self, scope: Scope, exchange: Exchange, skills: Sequence[_Known], room: float) -> list[Appended]:
        """A skill is in use once a call has named its file and shown the start of its instructions."""
        call = exchange.call
        subject = str(call.input.get("command" if call.name == "bash" else "file_path"))
        if call.name not in ("read", "bash") or SKILL_FILE.lower() not in subject.lower():
            return []
        directory = self._pictures.memo(scope, "sandbox").get(DIRECTORY) or ""
        words = set(re.split(r"""[/\s"';&|]+""", f"{directory} {subject}"))
        named = [skill for skill in skills if skill.path in subject]
        named = named or [skill for skill in skills if "*" in words or skill.path.split("/")[-2] in words]
        texts, shown = [(skill, await skill.text()) for skill in named], text_of(exchange.content)
        return [_kept(skill, text, exchange, room) for skill, text in texts if text and _opening(text) in shown]


def _describe(text: str, folder: str) -> tuple[str, str]:
    """A file in a repository was written for other agents too, so it is listed even if it could not be uploaded."""
    try:
        skill = skill_file.read(text, folder)
    except Invalid as error:
        return folder, f"[Its front matter cannot be read: {error.message}]"
    return skill.name[:LONGEST_NAME], (skill.description or skill.body.partition("\n")[0])[:LONGEST_DESCRIPTION]


def _opening(text: str) -> str:
    with suppress(Invalid):
        text = skill_file.read(text, "").body
    return text.partition("\n")[0].strip()[:200]


def _kept(skill: _Known, text: str, exchange: Exchange, room: float) -> Appended:
    if (start := tokens.head(text, room)) != text:
        line = start.count("\n") + 1
        text = f"{start}\n[Cut here, for its size. The rest begins in line {line}.]"
    text = f"<skill path={json.text(skill.path)}>\n{text.strip()}\n</skill>\nYou have read this skill."
    return Appended(kind="skill", key=f"skill {skill.path}", text=text, repeats=(exchange.call_id, exchange.result_id))


def _index(skills: Sequence[_Known], room: float) -> str:
    return _fitted(tuple((skill.name, skill.path, skill.description) for skill in skills), room) if skills else ""


@lru_cache(maxsize=64)
def _fitted(skills: tuple[tuple[str, str, str], ...], room: float) -> str:
    """Descriptions are shortened before any skill is left out."""
    for longest in (LONGEST_DESCRIPTION, 400, 160, 60):
        lines = [" ".join(f"- {name} ({path}): {about[:longest]}".split()) for name, path, about in skills]
        if tokens.of_text(text := "\n".join(lines)) <= room:
            return f"{_HOW_TO_USE}\n{text}"
    kept = lines[: max(1, tokens.head(text, room).count("\n"))]
    return "\n".join([_HOW_TO_USE, *kept, f"- and {len(lines) - len(kept)} more: search for {SKILL_FILE} beside these"])
