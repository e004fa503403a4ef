"""A block's output: decoded, masked, passed on live, and kept within a bound."""

import codecs
from collections.abc import Callable

from sandtower.core.masking import Masker

_MARK_ROOM = 48


class Output:
    def __init__(
        self, limit: int, masker: Masker, on_text: Callable[[str], None] | None = None
    ) -> None:
        self._limit = limit
        self._half = max(limit - _MARK_ROOM, 2) // 2
        self._masker = masker
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def feed(self, data: bytes) -> None:
        self._keep(self._masker.feed(self._decoder.decode(data)))

    def finish(self) -> tuple[str, int]:
        """The text, with any cut marked, and by how many bytes it is shorter than the whole."""
        self._keep(self._masker.feed(self._decoder.decode(b"", True)) + self._masker.flush())
        if self._total <= self._limit:
            self._head += self._tail
            return self._head.decode(), 0
        del self._tail[: -self._half]
        head, tail = self._head.decode(errors="ignore"), self._tail.decode(errors="ignore")
        self._head.clear()
        self._tail.clear()
        cut = self._total - len(head.encode()) - len(tail.encode())
        mark = f"\n[... {cut:,} bytes cut ...]\n"
        return "".join((head, mark, tail)), max(cut - len(mark), 0)

    def _keep(self, text: str) -> None:
        if not text:
            return
        data = text.encode()
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -max(self._limit - self._half, 1)]
        if self._on_text:
            self._on_text(text)
