"""The brain's part of corral.toml."""

from typing import Annotated

from pydantic import Field

from corral.domain.wire import Wire

_Seconds = Annotated[float, Field(ge=0, le=3600)]


class Retries(Wire):
    """How a failed model request is tried again. The delay doubles each time."""

    attempts: Annotated[int, Field(ge=1, le=1000)] = 7
    first_delay: _Seconds = 0.5
    longest_delay: _Seconds = 8


class BrainSettings(Wire):
    retries: Retries = Retries()
