"""The server's own log, for its operator. A line carries the ids of the request or session that it is about."""

import logging
import os
import sys

import structlog
from structlog.typing import Processor

from corral.domain.errors import Misconfigured


def to_stderr() -> None:
    level = logging.getLevelNamesMapping()[_choice("CORRAL_LOG_LEVEL", "info", "debug", "warning", "error").upper()]
    # A rich traceback would print local variables, and some of those hold secrets.
    as_text = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    as_json: list[Processor] = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    rendering = as_json if _choice("CORRAL_LOG_FORMAT", "text", "json") == "json" else [as_text]
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[*stamps, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )

    of_libraries = logging.StreamHandler()
    of_libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamps, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    # Below warnings, libraries log the URLs and headers of requests.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[of_libraries])
    logging.captureWarnings(True)


def _choice(variable: str, usual: str, *others: str) -> str:
    value = os.environ.get(variable, "").strip().lower() or usual
    if value not in (usual, *others):
        raise Misconfigured(f"{variable} must be one of {', '.join((usual, *others))}.")
    return value
