"""What a terminal would be left showing of a stream of text, without its colours."""

import re

# Colours, links, the cursor's visibility, synchronised updates, and the end of `tput sgr0`.
_STYLE = re.compile(
    r"\x1b(?:\[[0-9;:]{0,64}m|\]8;[^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|\[\?(?:25|2026)[hl]|\(B)"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-9;:?]{0,64}|\(|\](?:8(?:;[^\x07\x1b\n]{0,4096}\x1b?)?)?)?\Z")
_LONGEST_SEQUENCE = 4200
_MOVE = re.compile(r"(\x08+|\x1b\[(?:[0-9]{0,4}[A-G]|[012]?K|0?J))")

LONGEST_LINE = 8192  # characters; a longer line wraps, and its start can no longer be changed
_HEIGHT = 100  # lines that the cursor can go back to
_WIDTH = 200  # columns that the cursor can move to beyond the end of a line
# Each move is carried out on the event loop. Past this many, only returns within a line are.
_MOST_MOVES = 200_000
_OVERWRITTEN = re.compile(r"^.*\r(?=[^\r\n])", re.MULTILINE)


class _WholeSequences:
    """Holds back the start of an escape sequence until its end arrives."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str, last: bool) -> str:
        text, self._held = self._held + piece, ""
        if not last and (cut := _UNFINISHED.search(text, len(text) - _LONGEST_SEQUENCE)):
            text, self._held = text[: cut.start()], cut[0]
        return text


class Unstyler:
    """Removes the codes that change only how a stream of text looks."""

    def __init__(self) -> None:
        self._sequences = _WholeSequences()

    def feed(self, piece: str, last: bool = False) -> str:
        return _STYLE.sub("", self._sequences.feed(piece, last))


class Screen:
    """Carries out returns, backspaces, erasures and moves of the cursor, in bounded memory.

    Every other control character is text like any other. A character takes one column.
    """

    def __init__(self) -> None:
        self._sequences = _WholeSequences()
        self._settled: list[str] = []
        self._lines = [""]
        self._row = self._column = 0
        self._moves_left = _MOST_MOVES
        self._news: list[str] = []
        self._open = ""  # the unfinished line that the news has ended with so far
        self._redrawn: str | None = None  # the line written last, if not by adding to `_open`

    def write(self, piece: str, last: bool = False) -> None:
        text = self._sequences.feed(piece, last).replace("\r\n", "\n")
        may_move = "\x1b" in text or "\b" in text  # far quicker than the pattern
        unmoved, moves = _MOVE.subn("", text) if may_move else (text, 0)
        self._moves_left -= moves + (text.count("\n") if "\r" in text else 0)
        if self._moves_left < 0:
            self._row = len(self._lines) - 1
            first, newline, others = unmoved.partition("\n")
            whole, last_newline, rest = others.rpartition("\n")
            whole = _OVERWRITTEN.sub("", whole).replace("\r", "")
            self._print(first + newline + whole + last_newline + rest)
            return
        for place, part in enumerate(_MOVE.split(text) if moves else [text]):
            if place % 2:
                self._move(part)
            elif part:
                self._print(part)

    def take(self, everything: bool = False) -> str:
        """The text that can no longer change, or at the end of the stream `everything`."""
        if everything:
            while self._is_above_others and not self._lines[-1].strip():
                self._lines.pop()
            self._settled.append("\n".join(self._lines))
            self._lines, self._row, self._column = [""], 0, 0
        settled = "".join(self._settled)
        self._settled.clear()
        return settled

    def news(self) -> tuple[bool, str]:
        """For a live view: whether its unfinished line is to go, and the text to add after that.

        Of several lines that are redrawn together, it gets the one that was written last.
        """
        line = self._lines[-1] if self._redrawn is None else self._redrawn
        text = "".join([*self._news, line])
        replaces = not text.startswith(self._open) or (text == self._open == self._redrawn)
        added = text if replaces else text[len(self._open) :]
        self._open = line
        self._news.clear()
        return replaces, added

    @property
    def _is_above_others(self) -> bool:
        return self._row < len(self._lines) - 1

    def _print(self, text: str) -> None:
        # Lines that will have scrolled out of reach, with nothing to redraw, pass in one go.
        first, *others = text.rsplit("\n", _HEIGHT)
        if "\n" in first and ("\r" in first or self._is_above_others):
            first, *others = text.split("\n")
        first, newline, passing = first.partition("\n")
        self._draw(first)
        if newline:
            self._news.append(f"{self._lines[-1]}\n{passing}")
            self._settled += ["\n".join(self._lines), "\n", passing]
            self._lines, self._row = [""], 0
        for frames in others:
            self._next_line()
            self._draw(frames)

    def _next_line(self) -> None:
        if not self._is_above_others:
            self._news.append(f"{self._lines[-1]}\n")
            self._lines.append("")
            self._redrawn = None
        self._row, self._column = self._row + 1, 0
        if len(self._lines) > _HEIGHT:
            self._settled.append(f"{self._lines.pop(0)}\n")
            self._row -= 1

    def _draw(self, frames: str) -> None:
        """Write text in which each return goes back to the start of the line."""
        first, *others = frames.split("\r")
        self._put(first)
        if not others:
            return
        longest = max(map(len, others))
        if len(others) > 2 and longest <= LONGEST_LINE:
            shown = ""
            for frame in reversed(others):  # only what later frames leave uncovered is seen
                shown += frame[len(shown) :]
                if len(shown) == longest:
                    break
            others = [shown, others[-1]]
        for frame in others:
            self._column = 0
            self._put(frame)

    def _put(self, text: str) -> None:
        if not text:
            return
        before, start = self._lines[self._row], self._column
        self._column += len(text)
        line = before[:start].ljust(start) + text + before[self._column :]
        if self._column > LONGEST_LINE:
            wrapped = (self._column - 1) // LONGEST_LINE * LONGEST_LINE
            self._settled.append("\n".join([*self._lines[: self._row], line[:wrapped]]))
            self._news.append(line[:wrapped])
            del self._lines[: self._row]
            line, self._row, self._column = line[wrapped:], 0, self._column - wrapped
        self._lines[self._row] = line
        if start < len(before) or self._redrawn is not None:
            self._redrawn = line

    def _move(self, code: str) -> None:
        if code[0] == "\b":
            self._column = max(self._column - len(code), 0)
            return
        kind, number = code[-1], int(code[2:-1] or 0)
        if kind in "JK":
            self._erase(kind, number)
            return
        count = number or 1
        if kind in "AF":
            self._row = max(self._row - count, 0)
            if self._redrawn is None:
                self._redrawn = self._lines[-1]
        elif kind in "BE":
            self._row = min(self._row + count, len(self._lines) - 1)
        columns = {"C": self._column + count, "D": self._column - count, "G": count - 1}
        column = 0 if kind in "EF" else columns.get(kind, self._column)
        self._column = min(max(column, 0), max(len(self._lines[self._row]), _WIDTH))

    def _erase(self, kind: str, part: int) -> None:
        before, column = self._lines[self._row], self._column
        if part == 1:
            line = before[column + 1 :].rjust(len(before))
        else:
            line = "" if part else before[:column]
        if line != before:
            self._lines[self._row] = self._redrawn = line
        if kind == "J":
            self._lines[self._row + 1 :] = [""] * (len(self._lines) - self._row - 1)
