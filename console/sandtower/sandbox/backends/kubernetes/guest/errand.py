"""The porter's end of one order, and of the streams of the process that it started."""

from __future__ import annotations

import fcntl
import os
import struct

from sandtower.sandbox.backends.kubernetes.guest import mail
from sandtower.sandbox.backends.kubernetes.guest.line import FrameLine
from sandtower.sandbox.backends.kubernetes.guest.names import (
    CLOSE,
    CREDIT,
    END_OF_INPUT,
    ERRORS,
    EXIT,
    INPUT,
    LARGEST_FRAME,
    OUTPUT,
    RESIZE,
    WINDOW,
)

_SET_SIZE = 0x5414  # TIOCSWINSZ


class Errand:
    """Carries a process's streams, and sends its exit code after the last of its output."""

    def __init__(self, line: FrameLine, number: int) -> None:
        self.closed = False
        self._line = line
        self._number = number
        self._started = False
        self._exit_code: int | None = None
        self._size: bytes | None = None  # of a terminal, until it is set
        self._stdin: int | None = None
        self._unwritten = bytearray()
        self._uncredited = 0
        self._input_ended = False
        self._outputs: dict[int, int] = {}  # the kind of frame, by descriptor
        self._credit = WINDOW

    def begin(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_blocking(descriptor, False)
        self._started, self._stdin = True, descriptors[0]
        self._outputs = dict(zip(descriptors[1:], (OUTPUT, ERRORS)))

    def end(self, exit_code: int, complaint: str = "") -> None:
        self._exit_code = exit_code
        if complaint:
            self._line.say(ERRORS, self._number, complaint.encode(errors="replace"))

    def hear(self, kind: int, payload: bytes) -> None:
        if kind == INPUT:
            self._unwritten += payload
        elif kind == END_OF_INPUT:
            self._input_ended = True
        elif kind == CREDIT:
            self._credit += int(payload)
        elif kind == RESIZE:
            self._size = struct.pack("4H", *map(int, payload.split()), 0, 0)
        elif kind == CLOSE:
            self.close()

    def to_read(self) -> list[int]:
        return list(self._outputs) if self._credit else []

    def to_write(self) -> list[int]:
        return [self._stdin] if self._stdin is not None and self._unwritten else []

    def carry(self, readable: list[int]) -> None:
        if self._started:
            self._carry_input()
        if self._exit_code is None:
            for descriptor in set(readable).intersection(self._outputs):
                self._carry_output(descriptor)
            return
        # All that it wrote is in its pipes by now. A child that it left may hold them open.
        for descriptor in list(self._outputs):
            while self._carry_output(descriptor):
                pass
        if self._credit or not self._outputs:
            self._line.say(EXIT, self._number, b"%d" % self._exit_code)
            self.close()

    def close(self) -> None:
        self.closed = True
        self._close_stdin()
        mail.close_all(list(self._outputs))
        self._outputs = {}

    def _carry_input(self) -> None:
        taken = len(self._unwritten)  # all is dropped once nobody reads
        if self._stdin is not None:
            try:
                if self._size and os.isatty(self._stdin):
                    fcntl.ioctl(self._stdin, _SET_SIZE, self._size)
                    self._size = None
                taken = os.write(self._stdin, self._unwritten) if taken else 0
            except BlockingIOError:
                return
            except OSError:
                self._close_stdin()
        del self._unwritten[:taken]
        self._uncredited += taken
        if self._uncredited >= WINDOW // 4:
            self._line.say(CREDIT, self._number, b"%d" % self._uncredited)
            self._uncredited = 0
        if self._input_ended and not self._unwritten:
            self._close_stdin()

    def _carry_output(self, descriptor: int) -> bool:
        """Whether there was any."""
        if not self._credit:
            return False
        try:
            data = os.read(descriptor, min(self._credit, LARGEST_FRAME))
        except BlockingIOError:
            return False
        except OSError:  # which is how a terminal ends
            data = b""
        if data:
            self._credit -= len(data)
            self._line.say(self._outputs[descriptor], self._number, data)
        else:
            os.close(descriptor)
            del self._outputs[descriptor]
        return bool(data)

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None
