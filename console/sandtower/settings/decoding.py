"""Text from a file that a person saved, in whichever way their editor chose."""

import codecs
import re

from sandtower.core.errors import UsageError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with every kind of line end made a newline."""
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{name} is a workbook or an archive, not text. Save it as CSV.")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name}, line {line}: this is not {encoding.upper()} like the rest. Save it as UTF-8."
        ) from None
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise UsageError(f"{name} is not a text file. Save it as UTF-8.")
    # A mark at the start of a later line is left by joining two files.
    return re.sub("(?:\r\r?\n|[\r\n])\ufeff?", "\n", text)


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:16]
    if head[1::2].count(0) > len(head) // 4:
        return "utf-16-le"
    if head[::2].count(0) > len(head) // 4:
        return "utf-16-be"
    if data.isascii():
        return "utf-8"
    # Windows-1252 text almost never has a run of bytes that is also valid UTF-8.
    return "cp1252" if data.decode(errors="ignore").isascii() else "utf-8"
