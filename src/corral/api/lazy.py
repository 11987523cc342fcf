"""Routes that cost nothing until they are used."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, compile_path


class LazyRoute(APIRoute):
    """Knows at first only which requests are for it. Asking it for anything else, as serving one does, builds it.

    FastAPI makes a route's validators when the route is declared. For all of ours, that would be a third of the
    server's start, and most servers never see a request for most of them.
    """

    def __init__(
        self, path: str, endpoint: Callable[..., Any], *, methods: Collection[str] | None = None, **options: Any
    ) -> None:
        self.path, self.endpoint, self.methods = path, endpoint, {method.upper() for method in methods or ["GET"]}
        self.path_regex, self.path_format, self.param_convertors = compile_path(path)
        self._unbuilt = partial(super().__init__, path, endpoint, methods=self.methods, **options)

    def build(self) -> None:
        if build := vars(self).pop("_unbuilt", None):
            build()

    def __getattr__(self, name: str) -> Any:
        self.build()
        return super().__getattribute__(name)


async def build_all(routes: Iterable[BaseRoute]) -> None:
    """Lets other work go on between one and the next."""
    for route in routes:
        if isinstance(route, LazyRoute):
            route.build()
        await asyncio.sleep(0)
