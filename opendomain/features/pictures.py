"""A picture file as upright RGB pixels."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

# Raise this when decoding changes: it is part of the feature cache's key.
DECODER_VERSION = 1
MAX_PIXELS = 150_000_000
_USUAL_PIXELS = 4_000_000  # a batch of larger ones would crowd a GPU's memory

# HEIC can't be decoded, but is listed so that such a picture is reported as skipped and not passed over.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
# Pillow hands some formats (EPS) to other programs; only plain raster formats are opened.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM", "AVIF")


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


class UnreadablePictureError(Exception):
    """The message says why."""


def read_picture(file: Path, least_side: int) -> Image.Image:
    """Decode a picture. A large JPEG is decoded at a reduced scale that keeps both sides at `least_side` or more."""
    try:
        with Image.open(file, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            picture.draft("RGB", (least_side, least_side))
            return _as_rgb(ImageOps.exif_transpose(picture))
    except Image.DecompressionBombError as error:
        raise UnreadablePictureError(f"it has more than {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadablePictureError(f"it is not a picture in a known format ({', '.join(_FORMATS)})") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadablePictureError(str(error)) from error


def is_plain_jpeg(stream: BinaryIO) -> bool:
    """Whether any JPEG decoder gives this picture as `read_picture` does: upright, in RGB and of a usual size."""
    with Image.open(stream, formats=_FORMATS) as picture:
        plain = picture.format == "JPEG" and picture.mode == "RGB" and picture.width * picture.height <= _USUAL_PIXELS
        return plain and picture.getexif().get(ExifTags.Base.Orientation, 1) == 1


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode == "F" and (values := np.nan_to_num(np.asarray(picture))).max() <= 1:  # Pillow would make it black
        picture = Image.fromarray((values.clip(min=0) * 255).round().astype(np.uint8))
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
        picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
