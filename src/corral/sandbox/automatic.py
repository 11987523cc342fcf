"""The back end of a server that names none: bubblewrap where it can run, and otherwise containers."""

import asyncio
from dataclasses import replace

from corral.sandbox import bubblewrap
from corral.sandbox.backend import Backend, Check, Held, Process, Spec, Streams
from corral.sandbox.containers import Containers, is_container
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import TREES, Folder
from corral.sandbox.settings import ContainerSettings, Limits


class Automatic:
    """Until one of them has worked, each start tries both again. A sandbox with an image is always a container."""

    isolated = True

    def __init__(self, settings: ContainerSettings) -> None:
        self._bubblewrap, self._containers = bubblewrap.Bubblewrap(), Containers(settings)
        # An operator who asks for a runtime such as gVisor must not get less.
        self._usual: Backend | None = self._containers if settings.runtime else None
        self._reason = "It was chosen because containers.runtime is set." if settings.runtime else ""

    @property
    def name(self) -> str:
        return (self._usual or self._bubblewrap).name

    def path(self, folder: Folder, tree: str) -> str:
        return TREES[tree]

    async def prepare(self, image: str) -> str:
        return await (await self._for(image)).prepare(image)

    async def launch(self, spec: Spec) -> Held:
        return await (await self._for(spec.image)).launch(spec)

    async def connect(self, folder: Folder, process: Process) -> Streams:
        return await self._of(process).connect(folder, process)

    async def end(self, process: Process, grace: float) -> None:
        await self._of(process).end(process, grace)

    def explain(self, folder: Folder, process: Process) -> tuple[str, str]:
        return self._of(process).explain(folder, process)

    async def checks(self, limits: Limits) -> list[Check]:
        works, *rest = await (await self._for("")).checks(limits)
        return [replace(works, detail=f"{works.detail} {self._reason}".strip()), *rest]

    def _of(self, process: Process) -> Backend:
        return self._containers if is_container(process) else self._bubblewrap

    async def _for(self, image: str) -> Backend:
        if image:
            return self._containers
        self._usual = self._usual or await self._choose()
        return self._usual

    async def _choose(self) -> Backend:
        try:
            await asyncio.to_thread(bubblewrap.try_out)
        except CannotStart as first:
            try:
                await self._containers.meet()
            except CannotStart as second:
                cause = f"{first.cause} Containers cannot take its place: {second.cause}"
                raise CannotStart(cause, f"{first.remedy} For containers: {second.remedy}") from None
            self._reason = f"It was chosen because bubblewrap cannot run here: {first.cause}"
            return self._containers
        return self._bubblewrap
