"""Decodes one image file as a viewer would display it."""

import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mnist_sweep.data.dataset import Array
from mnist_sweep.data.files import walk_files
from mnist_sweep.data.limits import MAX_IMAGE_PIXELS
from mnist_sweep.data.pixels import scale_to_bytes
from mnist_sweep.messages import UserError

# Not every format that Pillow knows: some of the others pass the file to another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIX_PATTERN = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])$", re.I)


class EncodedImage(NamedTuple):
    """The content of an image file that is embedded in a table."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


ImageSource = Path | EncodedImage


def has_image_suffix(name: str) -> bool:
    return bool(_SUFFIX_PATTERN.search(name))


def is_image_name(name: str) -> bool:
    """Return whether a file of this name is decoded. A file without a suffix may be an image."""
    return "." not in name or has_image_suffix(name)


def find_images(directory: Path) -> list[Path]:
    return [Path(entry) for entry in walk_files(directory) if is_image_name(entry.name)]


def open_image(
    source: ImageSource, min_size: int | None = None, white_level: float | None = None
) -> Image.Image:
    """Return the image upright, opaque and in 8 bits, in mode L or RGB.

    Args:
        min_size: Lets a JPEG decode faster at a reduced size, with at least this width and height.
        white_level: The value that becomes 255 in a 16-bit or float image. By default, 1, 255 or
            65,535, according to the image's maximum.
    """
    return convert_to_8_bits(decode_image(source, min_size), white_level)


def decode_image(source: ImageSource, min_size: int | None = None) -> Image.Image:
    """Return the image upright, in the mode of its file."""
    try:
        with warnings.catch_warnings(action="ignore"), _open_file(source) as file:
            if file.width * file.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            file.draft(None, (min_size, min_size) if min_size else None)
            return ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise UserError(f"{source}: has more than {MAX_IMAGE_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UserError(f"{source}: not an image in a supported format") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise UserError(f"{source}: {reason}") from None


def _open_file(source: ImageSource) -> Image.Image:
    file = source if isinstance(source, Path) else io.BytesIO(source.content)
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        import pillow_heif  # imported late, since few files need it

        pillow_heif.register_heif_opener()
        return Image.open(file, formats=["HEIF"])


def has_high_bit_depth(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def convert_to_8_bits(image: Image.Image, white_level: float | None) -> Image.Image:
    if has_high_bit_depth(image):
        values = np.asarray(image)
        return Image.fromarray(scale_to_bytes(values, white_level or _guess_white_level(values)))
    if image.has_transparency_data:
        return _remove_alpha(image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def convert_to_array(image: Image.Image, shape: tuple[int, ...]) -> Array:
    """Resize an 8-bit image to uint8 (channel, y, x)."""
    channel_count, height, width = shape
    resized = image.convert("L" if channel_count == 1 else "RGB").resize((width, height))
    return np.asarray(resized).reshape(height, width, channel_count).transpose(2, 0, 1)


def _guess_white_level(values: Array) -> float:
    maximum = float(values.max(where=np.isfinite(values), initial=0))
    if values.dtype.kind == "f" and maximum <= 1:
        return 1
    return 255 if maximum <= 255 else max(65535, maximum)


def _remove_alpha(image: Image.Image) -> Image.Image:
    """Composite on white; or on black, if the opaque pixels are themselves nearly white."""
    gray, alpha = np.asarray(image.convert("LA")).reshape(-1, 2).T
    is_light = alpha.any() and np.percentile(gray[alpha >= alpha.max() / 2], 1) > 200
    background = Image.new("RGBA", image.size, "black" if is_light else "white")
    return Image.alpha_composite(background, image).convert("RGB")
