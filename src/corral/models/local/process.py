"""Starts a local model's process on first need, and again if it has died."""

import asyncio
import os
import secrets
import sys
from contextlib import suppress

import structlog

from corral.domain import json
from corral.domain.errors import Misconfigured
from corral.models.catalog import catalog
from corral.models.exchange import ModelError
from corral.models.local.weights import folder, ready, require_extra
from corral.models.providers import Provider
from corral.models.routing import Route

log = structlog.get_logger()


def admit(route: Route) -> None:
    """A client's model id must not make the server open a file, or download one, that the operator never chose."""
    if not route.listed and not ready(route.name):
        raise ModelError(
            f"{route.id} has not been set up on this server. Its operator can list it under [models] in corral.toml, "
            "or run it once with `corral run -m` on the server's machine.",
            "rejected",
        )


class LocalModel:
    def __init__(self, route: Route) -> None:
        self._name = route.name
        self._window = (route.shipped | route.configured)["context_window"]
        self._process: asyncio.subprocess.Process | None = None
        self._start: asyncio.Task[tuple[Provider, str]] | None = None

    async def running(self) -> tuple[Provider, str]:
        """Where it listens, and which model it has loaded."""
        if self._start is None or (self._start.done() and (not self._process or self._process.returncode is not None)):
            self._start = asyncio.create_task(self._launch())
        return await asyncio.shield(self._start)  # One session's interrupt does not stop a download for all.

    async def stop(self) -> None:
        if self._start and not self._start.done():
            self._start.cancel()
            await asyncio.wait([self._start])
        await self._kill()

    async def _launch(self) -> tuple[Provider, str]:
        try:
            return await self._spawn()
        except (Misconfigured, OSError) as error:
            await self._kill()
            raise ModelError(str(error), "rejected") from None

    async def _spawn(self) -> tuple[Provider, str]:
        require_extra()
        key, output = secrets.token_urlsafe(), folder(self._name) / "server.log"
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("wb") as stderr:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "corral.models.local.child"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
                # By default its threads spin while they wait for each other, which crawls on a busy machine.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            )
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps({"name": self._name, "window": self._window, "key": key}) + b"\n")
        answer = json.loads(await process.stdout.readline() or b"{}")
        if "url" not in answer:
            raise Misconfigured(answer.get("error") or f"The local model could not be loaded. {output} says why.")
        if not self._name and answer["name"] != (preferred := catalog().local.choices[0]):
            log.warning("local model could not be downloaded", wanted=preferred, using=answer["name"])
        return Provider("local", "openai", f"{answer['url']}/v1", key), answer["name"]

    async def _kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
