"""Turns commits into spans and hands them to the SDK's exporter, all off the path of a step."""

import asyncio
import hashlib
import threading
from collections import deque
from contextlib import suppress
from functools import partial

import structlog
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

import corral
from corral.domain.errors import NotFound, Unavailable
from corral.features.telemetry.commits import Commit
from corral.features.telemetry.spans import Span, Spans, may_end_a_span
from corral.models import Models
from corral.store import Store, Tx
from corral.store.log import Entry

LONGEST_QUEUE = 10_000
FLUSH_SECONDS = 3

_SCOPE = InstrumentationScope("corral", corral.__version__)

logger = structlog.get_logger()


class Tracer:
    def __init__(self, store: Store, models: Models, *, content: bool) -> None:
        self._store, self._models, self._content = store, models, content
        self._resource = _resource()
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._processor = BatchSpanProcessor(OTLPSpanExporter())
        self._queue: deque[Commit] = deque(maxlen=LONGEST_QUEUE)
        self._working: asyncio.Task[None] | None = None

    def hear(self, commit: Commit) -> None:
        if endings := [entry for entry in commit.entries if may_end_a_span(entry)]:
            self._queue.append(commit._replace(entries=endings))
            if not self._working or self._working.done():
                self._working = asyncio.create_task(self._work())

    async def close(self) -> None:
        """A receiver that does not answer holds up a shutdown only briefly."""
        if self._working:
            await asyncio.wait([self._working], timeout=FLUSH_SECONDS)
        flushing = threading.Thread(target=self._processor.shutdown, daemon=True)
        flushing.start()
        await asyncio.to_thread(flushing.join, FLUSH_SECONDS)

    async def _work(self) -> None:
        while self._queue:
            batch: dict[tuple[str, str], list[Entry]] = {}
            while self._queue:
                workspace_id, session_id, entries = self._queue.popleft()
                batch.setdefault((workspace_id, session_id), []).extend(entries)
            for (workspace_id, session_id), entries in batch.items():
                try:
                    with suppress(NotFound, Unavailable):
                        for span in await self._store.read(workspace_id, partial(self._spans, session_id, entries)):
                            self._export(span)
                except Exception:
                    logger.exception("spans not made", session_id=session_id)

    def _spans(self, session_id: str, entries: list[Entry], tx: Tx) -> list[Span]:
        spans = Spans(tx, session_id, self._models.provider_name, with_content=self._content)
        return [span for entry in entries for span in spans.ended_by(entry)]

    def _export(self, span: Span) -> None:
        context = _context(span.trace, span.key)
        # Each span is judged as if it were the root, by its trace's id, so a trace is kept or dropped whole.
        if self._sampler.should_sample(None, context.trace_id, span.name).decision is not Decision.RECORD_AND_SAMPLE:
            return
        attributes = span.attributes | {"error.type": span.error}
        finished = ReadableSpan(
            span.name,
            context,
            _context(span.trace, span.parent) if span.parent else None,
            self._resource,
            {name: value for name, value in attributes.items() if value is not None},
            kind=SpanKind.CLIENT if attributes["gen_ai.operation.name"] == "chat" else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
            start_time=span.start * 1000,
            end_time=span.end * 1000,
            instrumentation_scope=_SCOPE,
        )
        self._processor.on_end(finished)


def _resource() -> Resource:
    given = Resource.create({SERVICE_VERSION: corral.__version__})
    unnamed = str(given.attributes[SERVICE_NAME]).startswith("unknown_service")
    return given.merge(Resource({SERVICE_NAME: "corral"})) if unnamed else given


def _context(trace: str, key: str) -> SpanContext:
    return SpanContext(_hashed(trace, 16), _hashed(f"{trace}/{key}", 8), False, TraceFlags(TraceFlags.SAMPLED))


def _hashed(name: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:size])
