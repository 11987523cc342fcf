"""What a brain works with."""

from collections.abc import Sequence
from dataclasses import dataclass

from corral.blobs import Blobs
from corral.brain.collector import Collector
from corral.brain.judge import Judge
from corral.brain.pictures import Pictures
from corral.brain.settings import Retries
from corral.models import Models
from corral.ports import Gate, Toolset
from corral.store import Store


@dataclass(frozen=True, slots=True)
class Parts:
    store: Store
    blobs: Blobs
    models: Models
    retries: Retries
    pictures: Pictures
    collector: Collector
    judge: Judge
    toolsets: Sequence[Toolset] = ()
    """Where two offer the same name, the earlier wins."""
    gates: Sequence[Gate] = ()
