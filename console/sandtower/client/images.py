"""Decoding an image from a sandbox, within limits, and encoding it anew.

Pillow takes a while to load, so this module is imported only where an image is at hand.
Its functions block.
"""

import io
import warnings

from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import MOST_PIXELS, too_many_pixels

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_JPEG_START, _JPEG_SCAN = b"\xff\xd8\xff", b"\xff\xda"
_MOST_SCANS = 100  # Each is a pass over the whole image, and a real file has about ten.
_DARK_PAPER, _LIGHT_INK = "#181818", 200

# Pillow warns of odd files on stderr, and each such file gets an error of ours or is drawn.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decode(data: bytes, longest: int | None = None) -> Image.Image:
    """The first frame as RGB, with no metadata, and shrunk to `longest` on each side if given."""
    if data.startswith(_JPEG_START) and data.count(_JPEG_SCAN) > _MOST_SCANS:
        raise SandtowerError(f"It is a JPEG of over {_MOST_SCANS} scans, which is not shown.")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as file:
            if refusal := too_many_pixels(*file.size):
                raise SandtowerError(refusal)
            image = _with_alpha(ImageOps.exif_transpose(file))
    except SandtowerError:
        raise
    except UnidentifiedImageError:
        raise SandtowerError("It is not a PNG, JPEG, GIF or WebP image.") from None
    except Image.DecompressionBombError:
        raise SandtowerError(f"It is too large to show: over {MOST_PIXELS:,} pixels.") from None
    except Exception as error:  # Pillow raises many kinds for a bad file.
        raise SandtowerError("The image is cut short or damaged.") from error
    if longest:
        image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    page = Image.new("RGB", image.size, _paper_for(image))
    page.paste(image, mask=image)
    return page


def reencode(data: bytes, longest: int | None = None) -> bytes:
    """A PNG that has the image's pixels, and none of its other bytes."""
    encoded = io.BytesIO()
    decode(data, longest).save(encoded, "PNG")
    return encoded.getvalue()


def _with_alpha(image: Image.Image) -> Image.Image:
    if image.mode == "I;16":  # which `convert` would clip to white
        image = image.point(lambda value: value / 256).convert("L")
    return image if image.mode == "RGBA" else image.convert("RGBA")


def _paper_for(image: Image.Image) -> str:
    """What goes behind a transparent image: white, unless much of it is drawn in white."""
    alpha = image.getchannel("A")
    ink = ImageStat.Stat(image.convert("L"), alpha)
    light, dark = sum(ink.h[_LIGHT_INK:]), sum(ink.h[: 255 - _LIGHT_INK])
    is_mostly_clear = ink.count[0] < image.width * image.height / 2
    return _DARK_PAPER if is_mostly_clear and light > 4 * dark and light else "white"
