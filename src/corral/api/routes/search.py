from dataclasses import asdict
from typing import Annotated

from fastapi import Query
from pydantic import Field

from corral.api.caller import Who
from corral.api.queries import CommonQuery
from corral.api.routing import router
from corral.domain.wire import Wire
from corral.search.query import LONGEST_QUERY

routes = router("/v1/sessions/{session_id}/search", "Events")


class SearchQuery(CommonQuery):
    query: Annotated[str, Field(max_length=LONGEST_QUERY, description="Any text. There are no operators.")]
    limit: Annotated[int, Field(ge=1, le=100)] = 10


class SearchHit(Wire):
    event_id: str
    type: str
    passage: str
    offset: int = Field(description="Where the passage is in the event's text, in characters.")
    exact: bool = Field(description="Whether it has the whole query, but for case and spacing.")


class SearchHits(Wire):
    data: list[SearchHit]


@routes.get("")
async def search_session(who: Who, session_id: str, asked: Annotated[SearchQuery, Query()]) -> SearchHits:
    """The events that match, best first."""
    hits = await who.core.search.find(who.workspace_id, session_id, asked.query, limit=asked.limit)
    return SearchHits(data=[SearchHit(**asdict(hit)) for hit in hits])
