"""File names that a model would get wrong by retyping them, as many from a Mac are."""

import json
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

from sandtower.core.blocks import Block
from sandtower.core.text import is_hidden

HOW_TO_WRITE = (
    "A \\u escape stands for a character that looks like another, or like nothing. Copy the "
    "escape as it is into a Python string. In sh, put * in its place, outside the quotes."
)

_MOST_CORRECTED = 5
_PUNCTUATION = str.maketrans(
    "\u2018\u2019\u02bc\u2032\u00b4\u201c\u201d\u2010\u2011\u2012\u2013\u2014\u2212\u00d7\ua789",
    "'''''\"\"------x:",
)
# Cyrillic and Greek letters, which pass for Latin ones only in a word that is otherwise Latin.
_LETTERS = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0410\u0412\u0415\u041a\u041c\u041d\u041e"
    "\u0420\u0421\u0422\u0425\u03bf\u03bd\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f",
    "aeopcyxiABEKMHOPCTXovABEHIKMNO",
)
_LETTER_RUN = re.compile(r"[^\W\d_]+")
_WORD = re.compile(r"\w+")
_ODD_SPACE = re.compile(r"(?<![^/ ]) | (?![^/ ])")  # at either end of a name, or beside another
_NOT_FOUND = re.compile(r"no such file|not found|not exist", re.IGNORECASE)


def spelled(path: str) -> str:
    """A Python string for the path, with an escape for each character that could be mistaken."""
    odd = _odd_places(path)
    parts = (
        _escape(char) if place in odd else json.dumps(char, ensure_ascii=False)[1:-1]
        for place, char in enumerate(path)
    )
    return f'"{"".join(parts)}"'


def is_odd(path: str) -> bool:
    return bool(_odd_places(path))


def _escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"


def _odd_places(path: str) -> set[int]:
    places = {space.start() for space in _ODD_SPACE.finditer(path)}
    if path.isascii() and path.isprintable():
        return places
    is_composed = unicodedata.is_normalized("NFC", path)
    for place, char in enumerate(_with_latin_letters(path)):
        plain = unicodedata.normalize("NFKC", char.translate(_PUNCTUATION))
        if plain != path[place] or is_hidden(char) or (not is_composed and _joins(char)):
            places.add(place)
    return places


def _joins(char: str) -> bool:
    """Whether it is a mark, or a part of a Korean syllable, that a Mac stores by itself."""
    return unicodedata.category(char).startswith("M") or "\u1100" <= char <= "\u11ff"


def _with_latin_letters(text: str) -> str:
    def replace(run: re.Match[str]) -> str:
        latin = run[0].translate(_LETTERS)
        return latin if latin.isascii() and any(map(str.isascii, run[0])) else run[0]

    return _LETTER_RUN.sub(replace, text)


def _as_retyped(text: str) -> str:
    """The same for all the spellings that look alike."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _with_latin_letters(text).translate(_PUNCTUATION))
        text = "".join(char for char in text if char.isspace() or not is_hidden(char))
    return " ".join(text.split())


def may_have_missed_a_file(block: Block) -> bool:
    return block.outcome == "error" or (
        block.outcome == "ok" and _NOT_FOUND.search(block.output) is not None
    )


class OddNames:
    """Tells which input a block meant, when it asked for a name that only looks like it."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    @cached_property
    def _candidates(self) -> list[tuple[str, str, set[str]]]:
        """The path of each file or folder with an odd name, that name as retyped, and its words."""
        candidates, paths = [], set(self._paths)
        for path in self._paths:
            folder, slash, name = path.rpartition("/")
            retyped = _as_retyped(name) if is_odd(name) else ""
            if retyped and folder + slash + retyped not in paths:
                candidates.append((path, retyped, set(_WORD.findall(retyped))))
        return candidates

    def correct(self, blocks: Sequence[Block]) -> str:
        """A note for the model, or nothing. This blocks, for longer the more inputs there are."""
        if not self._candidates:
            return ""
        texts = [text for block in blocks for text in (block.code, block.output)]
        meant = list(dict.fromkeys(path for text in texts for path in self._mistyped_in(text)))
        if not meant:
            return ""
        names = ", ".join(map(spelled, meant[:_MOST_CORRECTED]))
        return f"The exact spelling of these inputs differs from yours: {names}. {HOW_TO_WRITE}"

    def _mistyped_in(self, text: str) -> list[str]:
        plain = _as_retyped(text)
        words = set(_WORD.findall(plain))
        return [
            path
            for path, retyped, its_words in self._candidates
            if its_words <= words and retyped in plain and not _is_exact_in(text, path)
        ]


def _is_exact_in(text: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    if spelled(name)[1:-1] in text:
        return True
    # A space at either end is the name's own only within quotes.
    return name in text and (name == name.strip() or f'{name}"' in text or f"{name}'" in text)
