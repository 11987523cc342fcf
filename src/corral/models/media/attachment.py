"""Media that is ready to send."""

from dataclasses import dataclass

PDF = "application/pdf"


@dataclass(frozen=True, slots=True)
class Attachment:
    media_type: str
    base64: str
    pages: int = 0

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Unusable(Exception):
    """Says why, in words that are meant for the model."""
