"""Telemetry's keys in corral.toml. Traces are set up by OpenTelemetry's own variables."""

from corral.domain.wire import Wire


class TelemetrySettings(Wire):
    public_metrics: bool = False
    """Whether /metrics can be read without a key."""
