"""What OpenTelemetry's standard variables ask for, as far as that has to be known before its SDK is imported."""

from collections.abc import Mapping

import structlog

logger = structlog.get_logger()


def is_wanted(environ: Mapping[str, str]) -> bool:
    """The variables may be meant for other programs too, so what Corral cannot do stops only its traces."""
    exporter = _value(environ, "OTEL_TRACES_EXPORTER")
    asked = exporter or _value(environ, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    if not asked or exporter == "none" or _value(environ, "OTEL_SDK_DISABLED") == "true":
        return False
    protocol = _value(environ, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    if exporter not in ("", "otlp") or protocol not in ("", "http/protobuf"):
        remedy = "set OTEL_TRACES_EXPORTER=otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, usually with port 4318"
        logger.error("no traces are sent", exporter=exporter or "otlp", protocol=protocol, remedy=remedy)
        return False
    return True


def wants_content(environ: Mapping[str, str]) -> bool:
    asked = _value(environ, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return asked in ("true", "span_only", "span_and_event")


def _value(environ: Mapping[str, str], *names: str) -> str:
    return next((value for name in names if (value := environ.get(name, "").strip().lower())), "")
