"""Commands of the server's own, such as a clone or an install, each in a sandbox that is then thrown away."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from corral.domain.binds import Bind
from corral.domain.errors import Unavailable
from corral.domain.ids import new_id
from corral.egress import Grant
from corral.hands.access import Access
from corral.hands.node import Node
from corral.sandbox import throwaway
from corral.sandbox.backend import Spec
from corral.sandbox.folder import Folder
from corral.sandbox.lifecycle import Sandbox
from corral.sandbox.protocol import Exit

Execute = Callable[[str], Awaitable[Exit]]


@dataclass(frozen=True, slots=True)
class Errand:
    argv: Sequence[str]
    """No shell reads these. It starts in an empty /workspace, unless a bind has that path."""
    seconds: float
    binds: Sequence[Bind] = ()
    """What it writes elsewhere is lost. The source of a writable bind must be in the data folder."""
    environment: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """As a mount's."""
    grant: Grant = field(default_factory=Grant)
    """What it may do on the network. Whatever is refused adds a line to its output."""
    furnish: Callable[[Folder], Awaitable[None]] | None = None
    """Puts files in its folder before it starts."""
    image: str = ""
    """That of an environment, for work that has to match its sandboxes."""


async def execute(sandbox: Sandbox, access: Access, seconds: float, command: str) -> Exit:
    """The output starts with what the proxy refused."""
    ending = await throwaway.execute(sandbox, command, seconds)
    notes = [f"[{note}]\n" for note in access.notes()]
    return ending.model_copy(update={"output": "".join([*notes, ending.output])})


class Errands:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._root = node.folder("errands").root
        self._leftovers = list(self._root.glob("*"))

    async def run(self, errand: Errand) -> Exit:
        """Raises `CannotStart`. However it ends, by cancellation too, its processes are gone when it does."""
        async with self.opened(errand) as execute:
            return await execute(shlex.join(errand.argv))

    @asynccontextmanager
    async def opened(self, errand: Errand) -> AsyncIterator[Execute]:
        """Its sandbox, for commands other than `argv`. Each gets a shell of its own, and all of `seconds`."""
        node, name = self._node, new_id("sbox")
        if node.closing:
            raise Unavailable("The server is shutting down.")
        written = [bind.source for bind in errand.binds if not bind.read_only]
        if not all(source.resolve().is_relative_to(node.data_folder) for source in written):
            raise ValueError("An errand can write only in the data folder.")
        folder = Folder(self._root / name)
        spec = Spec(
            name, folder, node.limits, errand.binds, errand.environment, hidden=[node.data_folder], borrowed=written
        )

        async def grant() -> Grant:
            return errand.grant

        async def clear_away() -> None:
            await access.close()
            await asyncio.to_thread(folder.remove)

        access = Access(node, folder, grant)
        await self.prepare(errand.image)
        try:
            if errand.furnish:
                await errand.furnish(folder)
            async with throwaway.started(
                node.backend, await access.equip(replace(spec, image=errand.image))
            ) as sandbox:
                yield partial(execute, sandbox, access, errand.seconds)
        finally:
            await asyncio.shield(node.spawn(clear_away()))

    async def prepare(self, image: str) -> str:
        """The id of the image that an errand would get, or nothing if it would have the host's own programs."""
        return await self._node.backend.prepare(image)

    async def sweep(self) -> None:
        """Removes the folders of errands that a killed server left."""
        for path in self._leftovers:
            await asyncio.to_thread(Folder(path).remove)
