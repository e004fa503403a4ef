"""Starts the processes that the porter asks for, and tells it when they end.

Each container has one. It shares the user of what it starts, so it needs no privilege.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import fcntl
import os
import select

from sandtower.sandbox.backends.kubernetes.guest import mail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_TO_FIND_PYTHON = ("PATH", "LD_LIBRARY_PATH")
_TAKE_TERMINAL = 0x540E  # TIOCSCTTY


class Spawner:
    """`prepare` runs in each new process, with the group that it was asked to have."""

    def __init__(self, porter: socket.socket, prepare: Callable[[int], None]) -> None:
        self._porter = porter
        self._prepare = prepare
        self._tickets: dict[int, int] = {}  # by pid

    def serve(self, orders: dict[str, Callable[..., None]]) -> None:
        """Until the porter has gone. `orders` are those that it takes beside `start`."""
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        while True:
            ready = select.select([self._porter.fileno(), woken], [], [])[0]
            if woken in ready:
                os.read(woken, 4096)
            self._reap()
            if self._porter.fileno() in ready:
                if (order := mail.collect(self._porter)[0]) is None:
                    return
                self._obey(orders, *order)

    def _obey(
        self,
        orders: dict[str, Callable[..., None]],
        ticket: int,
        name: str,
        arguments: list[object],
    ) -> None:
        try:
            if name == "start":
                self._start(ticket, *arguments)  # type: ignore[arg-type]
            elif name != "wake":
                orders[name](*arguments)
                mail.post(self._porter, (ticket, 0, ""))
        except OSError as error:
            mail.post(self._porter, (ticket, 126, str(error)))

    def _start(
        self,
        ticket: int,
        argv: list[str],
        group: int,
        environment: dict[str, str] | None,
        terminal: bool,
    ) -> None:
        ours, theirs = _terminal() if terminal else _pipes()
        try:
            if not (pid := os.fork()):
                self._become(argv, group, environment, theirs)
            self._tickets[pid] = ticket
            mail.post(self._porter, (ticket, None, ""), ours)
        finally:
            mail.close_all([*ours, *set(theirs)])

    def _become(
        self, argv: list[str], group: int, environment: dict[str, str] | None, streams: list[int]
    ) -> None:
        try:
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os.setsid()
            if os.isatty(0):
                fcntl.ioctl(0, _TAKE_TERMINAL, 0)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            self._prepare(group)
            least = {name: os.environ[name] for name in _TO_FIND_PYTHON if name in os.environ}
            os.execvpe(
                argv[0], argv, os.environ if environment is None else {**least, **environment}
            )
        except OSError as error:
            os.write(2, f"{argv[0]} could not start: {error}\n".encode())
        finally:
            os._exit(126)

    def _reap(self) -> None:
        while self._tickets:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            if pid in self._tickets:  # with CLONE_PARENT, a child can give this process another
                mail.post(self._porter, (self._tickets.pop(pid), code, ""))


def _pipes() -> tuple[list[int], list[int]]:
    """The porter's ends of stdin, stdout and stderr, and the process's."""
    stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
    return [stdin[1], stdout[0], stderr[0]], [stdin[0], stdout[1], stderr[1]]


def _terminal() -> tuple[list[int], list[int]]:
    master, slave = os.openpty()
    return [master, os.dup(master)], [slave] * 3
