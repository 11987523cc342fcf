"""Fits an image to limits that all providers accept. It blocks, and imports Pillow."""

import base64
from io import BytesIO

from corral.models.media.attachment import Attachment, Unusable

_LONGEST_SIDE = 2000
_MOST_BYTES = 1 << 20
_MOST_PIXELS = 50_000_000
_READABLE = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def fit_image(data: bytes) -> Attachment:
    try:
        kind, data = _fit(data)
    except Unusable:
        raise
    except Exception:  # Pillow's decoders raise many kinds of error on damaged files.
        raise Unusable("it is damaged, or is neither an image nor a PDF") from None
    return Attachment(f"image/{kind.lower()}", base64.b64encode(data).decode())


def _fit(data: bytes) -> tuple[str, bytes]:
    from PIL import ExifTags, Image, ImageOps

    with Image.open(BytesIO(data), formats=_READABLE) as source:
        size = source.size
        source.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))  # A JPEG can be decoded at a fraction of its size.
        if source.width * source.height > _MOST_PIXELS:
            raise Unusable(f"at {size[0]} by {size[1]} pixels it is too large")
        source.load()
        upright = source.getexif().get(ExifTags.Base.Orientation, 1) == 1
        plain = source.mode in ("RGB", "RGBA", "L", "P") and upright and not getattr(source, "is_animated", False)
        if source.format in ("PNG", "JPEG") and plain and max(size) <= _LONGEST_SIDE and len(data) <= _MOST_BYTES:
            return source.format, data
        image = ImageOps.exif_transpose(source).convert("RGBA")
    side = _LONGEST_SIDE
    while True:
        image.thumbnail((side, side))
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        for kind in ("PNG", "JPEG"):  # PNG keeps the text in a screenshot sharp.
            flat.save(encoded := BytesIO(), kind, quality=85)
            if encoded.tell() <= _MOST_BYTES:
                return kind, encoded.getvalue()
        side = side * 3 // 4
