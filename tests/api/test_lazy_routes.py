import asyncio
import subprocess
import sys
import threading

import pytest
from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute
from starlette.routing import Match

from corral.api import openapi
from corral.api.lazy import LazyRoute
from corral.domain.wire import Wire


class Note(Wire):
    text: str


def app_of(route_class):
    async def write(note_id: int, note: Note) -> Note:
        return note

    routes, app = APIRouter(prefix="/notes", tags=["Notes"], route_class=route_class), FastAPI()
    routes.post("/{note_id}", status_code=201)(write)
    app.router.routes += routes.routes
    return app


@pytest.mark.filterwarnings("ignore::pydantic.warnings.UnsupportedFieldAttributeWarning")
def test_a_route_matches_without_being_built_and_is_described_like_any_other():
    route = (app := app_of(LazyRoute)).routes[-1]
    requests = (("POST", "/notes/1"), ("GET", "/notes/1"), ("POST", "/other"))
    matches = [route.matches({"type": "http", "method": method, "path": path})[0] for method, path in requests]
    assert matches == [Match.FULL, Match.PARTIAL, Match.NONE] and "dependant" not in vars(route)
    assert app.openapi() == app_of(APIRoute).openapi()


@pytest.mark.filterwarnings("ignore::pydantic.warnings.UnsupportedFieldAttributeWarning")
async def test_the_document_is_made_once_and_off_the_loop_from_routes_that_are_built():
    def noted():
        calls.append((threading.current_thread() is threading.main_thread(), "dependant" in vars(app.routes[-1])))
        return describe()

    app, calls = app_of(LazyRoute), []
    describe, app.openapi = app.openapi, noted
    document = openapi.Document(app)
    first, second = await asyncio.gather(document.serve(None), document.serve(None))
    assert calls == [(False, True)] and first.body == second.body and b"/notes/{note_id}" in first.body


def test_a_server_starts_without_the_libraries_that_it_may_never_need():
    program = "import sys, corral.cli.commands.serve; print(*sys.modules); import rich"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    heavy = "anthropic openai httpx2 rich mcp jinja2 alembic asyncpg temporalio obstore PIL numpy pydantic.v1"
    assert "corral.server" in imported and not imported & set(heavy.split())
