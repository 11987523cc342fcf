"""Language models behind one interface. Importing this package imports no provider's SDK."""

from corral.models.exchange import ModelError, ModelRequest, Progress, Reply
from corral.models.pricing import cost
from corral.models.service import Models
from corral.models.settings import ModelSettings

__all__ = ["ModelError", "ModelRequest", "ModelSettings", "Models", "Progress", "Reply", "cost"]
