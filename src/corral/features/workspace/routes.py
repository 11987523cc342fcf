from typing import Annotated

from fastapi import APIRouter, Query, Response

from corral.api.auth import needs
from corral.api.caller import Who, json_response
from corral.api.responses import Download, EventStream
from corral.api.routing import router
from corral.domain.errors import NotFound
from corral.domain.resources.environments import Environment
from corral.features.workspace.browsing import Browser
from corral.features.workspace.models import ContentQuery, Diff, DiffQuery, ShellInput, ShellQuery, Tree, TreeQuery
from corral.features.workspace.shells import Shells
from corral.store import Tx, records, sessions


def routes_of(browser: Browser, shells: Shells) -> APIRouter:
    routes = router("/v1/sessions/{session_id}", "Session files")

    @routes.get("/tree", response_model=Tree)
    async def list_session_files(who: Who, session_id: str, query: Annotated[TreeQuery, Query()]) -> Response:
        return json_response((await browser.tree(who, session_id, query)).model_dump_json().encode())

    @routes.get("/tree/content", response_class=Download)
    async def read_session_file(who: Who, session_id: str, query: Annotated[ContentQuery, Query()]) -> Response:
        size, pieces = await browser.content(who, session_id, query)
        return Download(pieces, size=size)

    @routes.get("/diff", response_model=Diff)
    async def compare_session_files(who: Who, session_id: str, query: Annotated[DiffQuery, Query()]) -> Response:
        return json_response((await browser.diff(who, session_id, query)).model_dump_json().encode())

    @routes.get("/shell", response_class=EventStream)
    @needs("member")
    async def open_shell(who: Who, session_id: str, query: Annotated[ShellQuery, Query()]) -> Response:
        """Streams `opened` with the shell's id, its `output` in base64, and `exit`. Hanging up ends the shell."""
        files = await browser.snapshot(who, session_id, query.at)
        frames = shells.open(who, session_id, await who.read(lambda tx: _image_of(tx, session_id)), files, query)
        return EventStream(frames)

    @routes.post("/shell/{shell_id}/input")
    async def type_in_shell(who: Who, session_id: str, shell_id: str, typed: ShellInput) -> Response:
        await shells.send(who, session_id, shell_id, typed)
        return json_response(b"{}")

    return routes


def _image_of(tx: Tx, session_id: str) -> str:
    environment_id = sessions.get(tx, session_id).setup.environment_id
    try:
        return records.get(tx, Environment, environment_id).sandbox.image
    except NotFound:  # An archived session can outlast its environment.
        return ""
