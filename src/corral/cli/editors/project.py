"""The editor's folder, and the agent's copy of it."""

import posixpath
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from acp import schema

from corral.cli.failure import Usage
from corral.domain.json import JsonObject

_WORKSPACE = PurePosixPath("/workspace")


@dataclass(frozen=True)
class Project:
    root: Path

    def in_editor(self, path: str) -> str | None:
        """None for a file of the sandbox that is outside the copy."""
        inside = PurePosixPath(posixpath.normpath(_WORKSPACE / path))
        return str(self.root / inside.relative_to(_WORKSPACE)) if inside.is_relative_to(_WORKSPACE) else None

    def in_sandbox(self, uri: str) -> str:
        parts = urlsplit(uri)
        path = Path(unquote(parts.path))
        if parts.scheme != "file" or not path.is_relative_to(self.root):
            return uri
        return f"{_WORKSPACE / path.relative_to(self.root)}{'#' * bool(parts.fragment)}{parts.fragment}"

    def block(self, content: object) -> JsonObject:
        """A part of a prompt, as a part of a message."""
        match content:
            case schema.TextContentBlock(text=text):
                return _text(text)
            case schema.ImageContentBlock(data=data, mime_type=kind):
                return _media("image", kind, data)
            case schema.ResourceContentBlock(uri=uri):
                return _text(self.in_sandbox(uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text)):
                return _text(f"{self.in_sandbox(uri)}, as the editor has it:\n\n{text}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents(blob=data, mime_type=kind)):
                if kind and (kind.startswith("image/") or kind == "application/pdf"):
                    return _media("image" if kind.startswith("image/") else "document", kind, data)
        raise Usage("A prompt can have text, images and PDFs. Audio and other binary files cannot be sent.")


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _media(block: str, media_type: str, data: str) -> JsonObject:
    return {"type": block, "source": {"type": "base64", "media_type": media_type, "data": data}}
