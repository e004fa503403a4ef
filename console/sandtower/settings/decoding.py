"""Text from a file that a person saved, in whichever way their editor chose."""

import re

from sandtower.core.errors import UsageError

_READ = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Their bytes also read as Windows-1252, with other letters, and only the language tells which is
# meant. So they are refused and not guessed at, if they are more than twice as likely.
_REFUSED = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def encoding_of(data: bytes) -> str:
    import chardet  # slow to load, and most commands read no file

    guesses = chardet.detect_all(
        data,
        include_encodings=[*_READ, *_REFUSED],
        max_bytes=len(data) + 1,
        ignore_threshold=True,
        compat_names=False,
    )
    best = max(guesses, key=lambda g: g["confidence"] / (2 if g["encoding"] in _REFUSED else 1))
    return best["encoding"] or "utf-8"


def decode(data: bytes, name: str) -> str:
    """A file's text, with every kind of line end made a newline. `name` is for errors."""
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{name} is a workbook or an archive, not text. Save it as CSV.")
    encoding = encoding_of(data)
    if encoding == "cp1252" and not data.decode("utf-8", "ignore").isascii():
        encoding = "utf-8"  # a part of it is, so the first line that is not gets named
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name}, line {line}: this is not {encoding.upper()} like the rest. Save it as UTF-8."
        ) from None
    if encoding in _REFUSED and text != data.decode("cp1252", "replace"):
        raise UsageError(f"{name} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise UsageError(f"{name} is not a text file. Save it as UTF-8.")
    # A mark at the start of a later line is left by joining two files.
    return re.sub("(?:\r\r?\n|[\r\n])\ufeff?", "\n", text)
