from typing import Self

from corral.api.core import Core
from corral.brain.typed_tool import arguments
from corral.context import tokens
from corral.domain.blocks import Base64Source, Block, ImageBlock, TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.profile import Profile
from corral.features.context_tools.base import ContextTool
from corral.features.context_tools.corpus import files_of
from corral.features.context_tools.reach import room_for_result
from corral.features.context_tools.search_log import Wanted
from corral.ports import Call, Outcome
from corral.search import pdfs
from corral.search.files import FileHit, FileSearch, Found

HITS = 6
MOST_PICTURES = 3

_PICTURE_TOKENS = 1600
_FRAMING_TOKENS = 60
_NOTHING = "No file matches. Try other words: they are matched whole, in any case."


class SearchFiles(ContextTool):
    name = "search_files"
    summary = "Search the workspace, uploads and memory for the passages that best answer a query."
    details = "Give a question, words or an identifier. It reads PDFs too, and skips what .gitignore names."
    shape = Wanted
    conduct = Conduct(recovery=Recovery.REPEATABLE, lane="sandbox")  # It sees what earlier calls of its step wrote.

    def __init__(self, core: Core) -> None:
        super().__init__(core.pictures)
        self._core, self._search = core, FileSearch(core.store, core.models)
        self._can_see = False

    def for_model(self, profile: Profile) -> Self:
        tool = super().for_model(profile)
        tool._can_see = profile.images
        return tool

    async def run(self, call: Call) -> Outcome:
        scope, query = call.scope, arguments(call, Wanted).query
        files = await files_of(self._core, scope)
        found = await self._search.find(scope.workspace_id, scope.session_id, files, query, HITS)
        blocks: list[Block] = []
        room, pictures = room_for_result(self.pictures.current(scope)) - _FRAMING_TOKENS, 0
        for hit in found.hits:
            text = _described(hit)
            if (room := room - tokens.of_text(text) - 1) < 0 and blocks:
                break
            blocks.append(TextBlock(text=text))
            affordable = pictures < MOST_PICTURES and (room >= _PICTURE_TOKENS or hit is found.hits[0])
            if self._can_see and affordable and hit.page and (jpeg := await pdfs.jpeg(await hit.file.read(), hit.page)):
                blocks.append(ImageBlock(source=Base64Source(media_type="image/jpeg", data=jpeg)))
                room, pictures = room - _PICTURE_TOKENS, pictures + 1
        return Outcome([*(blocks or [TextBlock(text=_NOTHING)]), *(TextBlock(text=gap) for gap in _gaps(found))])


def _described(hit: FileHit) -> str:
    start = len(hit.passage) - len(hit.passage.lstrip("\n"))
    place = f", page {hit.page}" if hit.page else f", line {hit.line + start}" if hit.line else ""
    return f"[{hit.file.path}{place}]\n{hit.passage[start:].rstrip()}\n\n"


def _gaps(found: Found) -> list[str]:
    gaps = {
        "are not indexed yet, and were not searched. The next search goes on with them.": found.waiting,
        "are beyond what the index holds, and were not searched. Use grep for those.": found.left_out,
    }
    return [f"{count:,} files {reason}" for reason, count in gaps.items() if count]
