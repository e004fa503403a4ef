"""Makes matplotlib draw Chinese, Japanese and Korean, whichever font the code asks for.

install.py puts this module inside matplotlib, and only matplotlib imports it.
"""

import functools
import logging
import re
from typing import Any

FONT = "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc"
# The names that code gives in order to get these scripts. It gets them, so it needs no warning.
_STOOD_IN_FOR = (
    r"(?i)hei\b|heiti|simsun|song|kaiti|pingfang|dengxian|ming|gothic|mincho|meiryo|hiragino|osaka"
    r"|\bipa|takao|malgun|nanum|gulim|batang|dotum|arial unicode|cjk|source han|wenquanyi"
    r"|noto \w+ (?:sc|tc|hk|jp|kr)|[^\0-\x7f]"
)


def add_fallback(manager: Any, log: logging.Logger) -> None:
    """Put the font last among those in which each character is looked for."""
    if not (find_fonts := getattr(manager, "_find_fonts_by_props", None)):
        return  # another release, installed with --package

    @functools.wraps(find_fonts)
    def with_fallback(self: Any, prop: Any, fontext: str = "ttf", *more: Any, **named: Any) -> Any:
        found = find_fonts(self, prop, fontext, *more, **named)
        return [*found, FONT] if fontext == "ttf" and FONT not in found else found

    manager._find_fonts_by_props = with_fallback
    log.addFilter(_FontWarnings())


def add_fallback_in_formulas(fonts: Any, get_font: Any) -> None:
    """A label with a $formula$ in it is drawn, all of it, by code that has its own fonts."""
    if not (get_glyph := getattr(fonts, "_get_glyph", None)):
        return

    @functools.wraps(get_glyph)
    def with_fallback(self: Any, name: str, kind: str, symbol: str) -> Any:
        is_cjk = len(symbol) == 1 and "\u2e80" <= symbol <= "\uffef"
        if is_cjk and (font := get_font(FONT)).get_char_index(ord(symbol)):
            return font, ord(symbol), False
        return get_glyph(self, name, kind, symbol)

    fonts._get_glyph = with_fallback


class _FontWarnings(logging.Filter):
    """matplotlib warns of a missing font for each label. Once is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._given: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        message = record.getMessage()
        if not message.startswith("findfont:"):
            return True
        if "Falling back" in message and "'sans-serif'" in message:
            return False  # the next warning says the same, and names the fonts
        is_new = message not in self._given
        self._given.add(message)
        return is_new and not re.search(_STOOD_IN_FOR, message)
