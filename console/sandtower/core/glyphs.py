"""Text for a terminal whose encoding, such as Latin-1, lacks some characters."""

import codecs
import unicodedata
from functools import lru_cache

_PLAIN = {
    glyph: plain
    for plain, glyphs in {
        "-": "─▃▄\u2013—",
        "=": "━≡▅▆‖",
        "|": "│▏",
        "#": "┃■▇█",
        "+": "╭╮╰╯├✓",
        "`": "└",
        "_": "▁▂",
        ">": "▌▸→↪↳",
        "<": "←",
        "^": "↑▲",
        "v": "↓▼",
        "*": "●•◇",
        "o": "○",
        ".": "·",
        "~": "…⋯≈",
        "x": "✗\u00d7",
        "/": "⊘↯",
        "@": "↻",
        '"': "“”",
        "'": "\u2018\u2019",
    }.items()
    for glyph in glyphs
}


def plain_errors() -> str:
    """The name of an encoding error handler that writes `stand_in`s."""
    codecs.register_error("sandtower.plain", _replace)
    return "sandtower.plain"


def _replace(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(stand_in, error.object[error.start : error.end])), error.end


@lru_cache(1024)
def stand_in(char: str) -> str:
    """ASCII that is exactly as wide as the character, so that columns stay aligned."""
    if char in _PLAIN:
        return _PLAIN[char]
    if "\u2500" <= char <= "\u259f":  # the other lines and blocks
        return "+" if char < "\u2580" else "#"
    # Loading Rich would slow the start of every command.
    from rich.cells import cell_len

    letter = unicodedata.normalize("NFD", char)[0]
    return (letter if letter.isascii() else "?") * cell_len(char)


def spelled_for(text: str, encoding: str) -> str:
    """For code that is to be judged, where a stand-in could pass for the real character."""
    if text.isascii():
        return text
    return "".join(
        char if char.encode(encoding, "ignore") else f"<U+{ord(char):04X}>" for char in text
    )
