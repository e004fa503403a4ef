"""Text from a file that a person saved, in whichever way their editor chose."""

import re

from sandtower.core.errors import UsageError

# The library settles early for a plausible UTF-8 only if it has tried ASCII too.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def text_of(data: bytes) -> str | None:
    """The text, if the bytes are UTF-8, UTF-16, UTF-32 or Windows-1252."""
    import charset_normalizer  # slow to import, and most commands read no file

    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        # One long sample, since a short one can fall on a table or a line of symbols.
        steps=1,
        chunk_size=16 * 1024,
        # The default of 0.2 refuses some Swedish and Catalan. From 0.7, Cyrillic passes as Latin.
        threshold=0.5,
        # A prompt that mentions "encoding=cp1252" says nothing about its own file.
        preemptive_behaviour=False,
    ).best()
    return None if match is None else str(match)


def decode(data: bytes, name: str) -> str:
    """A file's text, with every kind of line end made a newline. `name` is for errors."""
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{name} is a workbook or an archive, not text. Save it as CSV.")
    text = text_of(data)
    if text is None:
        raise UsageError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise UsageError(f"{name} is not a text file. Save it as UTF-8.")
    # A mark at the start of a later line is left by joining two files.
    return re.sub("(?:\r\r?\n|[\r\n])\ufeff?", "\n", text)
