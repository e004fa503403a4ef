"""Themes, and the inks that lines are drawn in. An ink is a style's name, such as "warn"."""

import tomllib
from functools import lru_cache
from pathlib import Path

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

DARK = Theme(
    name="sandtower-dark",
    primary="#62b8d6",
    accent="#62b8d6",
    warning="#f0b14a",
    error="#f0717a",
    success="#86c993",
    foreground="#d6dbe4",
    background="#12151b",
    surface="#1b2029",
    panel="#252b36",
)
LIGHT = Theme(
    name="sandtower-light",
    primary="#0b6f94",
    accent="#0b6f94",
    warning="#a85d00",
    error="#c02b3a",
    success="#27773b",
    foreground="#23282f",
    background="#fbfaf7",
    surface="#efede7",
    panel="#e3e0d8",
    dark=False,
)
COLOURLESS = "ansi-dark"  # with NO_COLOR, Textual turns it into the terminal's own two colours

_ATTRIBUTES = {"bold": "bold", "italic": "italic", "underline": "underline"}
_ANSI = {
    **dict.fromkeys(("dim", "faint", "comment"), "dim"),
    **dict.fromkeys(("good", "added", "string"), "green"),
    **dict.fromkeys(("bad", "removed"), "red"),
    **dict.fromkeys(("accent", "name"), "cyan"),
    **dict.fromkeys(("keyword", "number"), "magenta"),
    **dict.fromkeys(("selected", "match"), "reverse not dim"),
    "warn": "yellow",
    "chosen": "bold",
    "hidden": "red reverse",
    "badge": "yellow reverse bold",
    "alarm": "red reverse bold",
}


def remembered(config: Path) -> str | None:
    """A quick look for the first paint, which cannot wait for the settings to be checked."""
    try:
        return str(tomllib.loads(config.read_text(encoding="utf-8-sig"))["theme"])
    except (OSError, ValueError, KeyError):
        return None


class Palette(dict[str, Style]):
    """Maps a span's ink, such as "warn bold", to a style."""

    def __init__(self, theme: Theme) -> None:
        self._inks = {**_ATTRIBUTES, **(_ANSI if theme.ansi else _inks(theme))}

    def __missing__(self, ink: str) -> Style:
        if ink.startswith("#"):  # There are too many of these to keep.
            return _pixel_style(ink.partition(" ")[0])
        names = [name for name in ("text", *ink.split()) if name in self._inks]
        self[ink] = sum((Style.parse(self._inks[name]) for name in names), Style())
        return self[ink]


@lru_cache(8192)
def _pixel_style(ink: str) -> Style:
    """A cell of a picture names its own two colours, as in `#1f77b4/#ffffff`."""
    front, back = ink.split("/")
    return Style(color=front, bgcolor=back)


_PALETTES: dict[str, Palette] = {}


def palette_of(theme: Theme) -> Palette:
    if theme.name not in _PALETTES:
        _PALETTES[theme.name] = Palette(theme)
    return _PALETTES[theme.name]


def _inks(theme: Theme) -> dict[str, str]:
    colours = theme.to_color_system().generate()
    paper, text, accent, warn, bad, good = (
        Color.parse(colours[name]).with_alpha(1)
        for name in ("background", "foreground", "primary", "warning", "error", "success")
    )
    violet = Color.parse("#b9a0f0" if theme.dark else "#7247b8")
    dim = paper.blend(text, 0.58 if theme.dark else 0.68)
    plain = {
        "dim": dim,
        "faint": paper.blend(text, 0.26),
        "accent": accent,
        "warn": warn,
        "bad": bad,
        "good": good,
        "keyword": violet,
        "string": good,
        "number": accent.blend(violet, 0.5),
        "name": accent,
        "comment": dim,
    }
    filled = {
        "text": (text, paper),
        "added": (good, paper.blend(good, 0.1)),
        "removed": (bad, paper.blend(bad, 0.1)),
        "match": (paper, accent),
        "hidden": (paper, bad),
        "badge": (paper, warn),
        "alarm": (paper, bad),
    }
    return {
        **{name: colour.hex6 for name, colour in plain.items()},
        **{name: f"{front.hex6} on {back.hex6}" for name, (front, back) in filled.items()},
        "selected": f"on {paper.blend(accent, 0.22 if theme.dark else 0.16).hex6}",
        "chosen": f"on {paper.blend(text, 0.08).hex6}",
    }
