"""Makes matplotlib draw Chinese, Japanese and Korean, whichever font the code asks for.

install.py puts this module inside matplotlib, whose font manager alone imports it.
"""

import functools
import logging
import re
from typing import Any

FONT = "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc"
# The names that code gives in order to get these scripts. It gets them, so it needs no warning.
_STOOD_IN_FOR = re.compile(
    r"hei|simsun|song|kaiti|pingfang|dengxian|ming|gothic|mincho|meiryo|hiragino|osaka|ipa|takao"
    r"|malgun|nanum|gulim|batang|dotum|arial unicode|cjk|source han|wenquanyi"
    r"|noto \w+ (?:sc|tc|hk|jp|kr)|[\u3040-\ud7af]",
    re.IGNORECASE,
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
        is_new = message not in self._given
        self._given.add(message)
        return is_new and not _STOOD_IN_FOR.search(message)
