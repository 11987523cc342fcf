"""Reads corral.toml. Each package declares its own part of it."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints, ValidationError

from corral.brain.settings import BrainSettings
from corral.cluster.settings import ClusterSettings
from corral.console.settings import ConsoleSettings
from corral.domain.errors import Misconfigured
from corral.domain.wire import explain
from corral.features.mcp.settings import McpSettings
from corral.features.packages.settings import PackageSettings
from corral.features.telemetry.settings import TelemetrySettings
from corral.features.web.settings import WebSettings
from corral.features.workers.settings import WorkerSettings
from corral.models.settings import ModelSettings
from corral.net.settings import EgressSettings
from corral.sandbox.settings import SandboxSettings
from corral.upkeep.settings import RetentionSettings


class Settings(
    ModelSettings,
    SandboxSettings,
    BrainSettings,
    EgressSettings,
    WebSettings,
    McpSettings,
    PackageSettings,
    ConsoleSettings,
    TelemetrySettings,
    ClusterSettings,
    RetentionSettings,
    WorkerSettings,
):
    database: Annotated[str, StringConstraints(pattern=r"^postgres(ql)?://")] | None = None
    """Without it, the log is a SQLite file in the data folder. CORRAL_DATABASE overrides it."""
    blobs: str | None = None
    """A folder, or s3://bucket/prefix, for files, images and checkpoints. Without it, they are in the data folder."""
    requests_per_minute: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """For each key that has no limit of its own. Without it, there is none."""


def load(config: Path | None, **overrides: Any) -> Settings:
    if database := os.environ.get("CORRAL_DATABASE"):
        overrides = {"database": database, **overrides}
    try:
        written = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
        return Settings.model_validate(written | overrides)
    except OSError as error:
        raise Misconfigured(f"Cannot read {config}: {error.strerror}.") from None
    except ValidationError as error:
        raise Misconfigured(f"{config or 'Settings'}: {explain(error.errors())}") from None
    except UnicodeError:
        raise Misconfigured(f"{config} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Misconfigured(f"{config} is not valid TOML: {error}") from None
