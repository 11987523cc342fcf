"""Images and PDFs, fitted to what a model takes or replaced by text."""

from corral.models.media.attachment import Attachment
from corral.models.media.fitter import MediaFitter

__all__ = ["Attachment", "MediaFitter"]
