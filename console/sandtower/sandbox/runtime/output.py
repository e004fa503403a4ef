"""A block's output: cleared of terminal codes, masked, passed on live, and kept within a bound."""

import codecs
from collections.abc import Callable

from sandtower.core.masking import Masker
from sandtower.sandbox.runtime.screen import Screen, Unstyler

_MARK_ROOM = 48


class Output:
    """Keeps the start and the end of what a block prints, `limit` bytes in all.

    Only the last state of a line that is redrawn counts. A piece given to `on_text` that starts
    with a carriage return replaces the unfinished line before it, and no other piece has one.
    """

    def __init__(
        self, limit: int, masker: Masker, on_text: Callable[[str], None] | None = None
    ) -> None:
        self.limit = limit
        self._half = max(limit - _MARK_ROOM, 2) // 2
        self._masker = masker
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unstyler = Unstyler()
        self._screen = Screen()
        # Drawing can cover a part of a secret, and can join its parts, so both sides are masked.
        self._kept_masker, self._live_masker = masker.again(), masker.again()
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        self._broken = False
        self._unsafe = 0

    def feed(self, data: bytes) -> None:
        self._draw(self._masker.feed(self._unstyler.feed(self._decoder.decode(data))))

    def skip(self, size: int) -> None:
        """Bytes that the sandbox left out. A secret may be cut in two at either edge."""
        self._draw("", last=True)
        held = self._unstyler.feed("", last=True) + self._masker.flush() + self._kept_masker.flush()
        self._total += size + len(self._decoder.getstate()[0]) + len(held.encode())
        self._decoder.reset()
        self._live_masker.flush()
        self._screen = Screen()
        self._tail.clear()
        self._broken, self._unsafe = True, self._masker.longest
        self._tell(_mark(size))

    def finish(self) -> tuple[str, int]:
        """The text, with any cut marked, and by how many bytes it is shorter than the whole."""
        rest = self._unstyler.feed(self._decoder.decode(b"", True), last=True)
        self._draw(self._masker.feed(rest) + self._masker.flush(), last=True)
        self._keep(self._kept_masker.flush())
        self._tell(self._live_masker.flush())
        if self._total <= self.limit and not self._broken:
            self._head += self._tail
            return self._head.decode(), 0
        del self._tail[: -self._half]
        head, tail = self._head.decode(errors="ignore"), self._tail.decode(errors="ignore")
        self._head.clear()
        self._tail.clear()
        cut = self._total - len(head.encode()) - len(tail.encode())
        mark = _mark(cut)
        return "".join((head, mark, tail)), max(cut - len(mark), 0)

    def _draw(self, text: str, last: bool = False) -> None:
        if self._unsafe:
            unsafe, text = text[: self._unsafe], text[self._unsafe :]
            self._unsafe -= len(unsafe)
            self._total += len(unsafe.encode())
        if not (text or last):
            return
        self._screen.write(text, last)
        replaces, added = self._screen.news()
        if replaces:
            self._live_masker.flush()
        self._tell(("\r" if replaces else "") + self._live_masker.feed(added))
        self._keep(self._kept_masker.feed(self._screen.take(everything=last)))

    def _keep(self, text: str) -> None:
        data = text.encode()
        self._total += len(data)
        room = 0 if self._broken else self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -max(self.limit - self._half, 1)]

    def _tell(self, text: str) -> None:
        if text and self._on_text:
            self._on_text(text)


def _mark(size: int) -> str:
    return f"\n[... {size:,} bytes cut ...]\n"
