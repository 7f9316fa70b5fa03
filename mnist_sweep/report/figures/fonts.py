"""System fonts for the characters that matplotlib's own font lacks, such as those of Chinese."""

import contextlib
import functools
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FONT = "DejaVu Sans"
_SANS_SERIF_WORDS = ("Sans", "Gothic", "Hei", "Arial")
_REGULAR_WEIGHT = 400
_PLACEHOLDER_FONT = "lastresort"  # maps every character to a box


def add_fallback_fonts(figure: Figure) -> bool:
    """Give each text of `figure` the system fonts that it needs. Return whether any got one."""
    has_fallback = False
    for text in figure.findobj(Text):
        fallbacks = filter(None, map(_find_fallback_font, text.get_text()))
        if families := list(dict.fromkeys(fallbacks)):
            text.set_fontfamily([DEFAULT_FONT, *families])
            has_fallback = True
    return has_fallback


@functools.cache
def _find_fallback_font(character: str) -> str | None:
    """Return a font family, or None if `DEFAULT_FONT` has `character` or no font has it."""
    code_point = ord(character)
    if character.isascii() or code_point in _load_code_points(font_manager.findfont(DEFAULT_FONT)):
        return None
    for entry in _list_system_fonts():
        if code_point in _load_code_points(entry.fname):
            _register_font(entry.fname)
            return entry.name
    return None


@functools.cache
def _load_code_points(font_file: str) -> frozenset[int]:
    return frozenset(FT2Font(font_file).get_charmap())


@functools.cache
def _register_font(font_file: str) -> None:
    """matplotlib's font cache omits the fonts that were installed after it was built."""
    font_manager.fontManager.addfont(font_file)


@functools.cache
def _list_system_fonts() -> list[font_manager.FontEntry]:
    """Return the scalable fonts, the most similar to `DEFAULT_FONT` first."""
    entries = []
    for font_file in font_manager.findSystemFonts():
        if _PLACEHOLDER_FONT in Path(font_file).name.lower():
            continue
        with contextlib.suppress(OSError, RuntimeError):  # unreadable, or a bitmap font
            entries.append(font_manager.ttfFontProperty(FT2Font(font_file)))
    return sorted(entries, key=_get_preference)


def _get_preference(entry: font_manager.FontEntry) -> tuple[bool, bool, str]:
    is_regular = entry.style == "normal" and entry.weight == _REGULAR_WEIGHT
    is_sans_serif = any(word in entry.name for word in _SANS_SERIF_WORDS)
    return not is_regular, not is_sans_serif, entry.name
