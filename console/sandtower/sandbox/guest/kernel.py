"""The kernel: one IPython session, which runs each Python block that its warden names.

IPython is loaded before any folder that a block can write is on the path. It reads no profile.
"""

from __future__ import annotations

import ast
import contextlib
import gc
import importlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
import weakref
from typing import TYPE_CHECKING, Any

import IPython
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import leading_empty_lines
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from sandtower.sandbox.guest import display
from sandtower.sandbox.guest.layout import ANSWERS, GATE, SECOND_INTERRUPT

if TYPE_CHECKING:
    from sandtower.sandbox.guest import charts, sitecustomize
else:
    import sandtower_charts as charts
    import sitecustomize

# Frames that say nothing of a block's own fault.
_MACHINERY = (os.path.dirname(IPython.__file__), "<sandtower")
_INTERRUPTED = 130


class _Compiler(CachingCompiler):
    script = ""

    def get_code_name(self, *_: object) -> str:
        return self.script


class KernelShell(InteractiveShell):
    """IPython, with its output, failures and commands as close to a script's as they can be."""

    parsed = False
    _opened: weakref.WeakSet[Any] = weakref.WeakSet()

    def run_block(self, script: str) -> int:
        """Returns the exit code that a script would have had."""
        with open(script, encoding="utf-8", errors="surrogatepass", newline="") as file:
            source = file.read()
        self.compile.script = script
        result = self.run_cell(source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        self._flush_files()
        try:
            charts.show_unseen_figures()
        except Exception:
            self.showtraceback()
            return 1
        if isinstance(error, SystemExit):
            return error.code % 256 if isinstance(error.code, int) else int(error.code is not None)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else int(error is not None)

    def transform_cell(self, raw_cell: str) -> str:
        """Rules have read plain Python as Python, but IPython would take `rm /x` for a command."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse(raw_cell)
        except (SyntaxError, ValueError):
            return str(super().transform_cell(raw_cell))
        return raw_cell

    def transform_ast(self, node: ast.AST) -> Any:
        self.parsed = True
        return super().transform_ast(node)

    def system(self, command: str) -> None:
        """The stock one uses a terminal, refuses `&`, and swallows an interrupt."""
        line = self.var_expand(command, depth=1)
        self.user_ns["_exit_code"] = subprocess.call([_SHELL, "-c", line])
        importlib.invalidate_caches()  # it may have installed a package

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        if isinstance(error, SystemExit):
            if not isinstance(error.code, (int, type(None))):
                print(error.code, file=sys.stderr)
        elif isinstance(error, UsageError):
            self.show_usage_error(error)
        elif error is not None:
            told = traceback.TracebackException.from_exception(error)
            told.stack[:] = [f for f in told.stack if not f.filename.startswith(_MACHINERY)]
            sys.stderr.write("".join(told.format()))

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no display."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        return None, "agg"  # `charts` shows figures under any back end

    def init_user_ns(self) -> None:
        super().init_user_ns()
        for names in (self.user_ns, self.user_ns_hidden):
            names.update(exit=sys.exit, quit=sys.exit, open=self._open)

    def _tee(self, channel: str) -> contextlib.AbstractContextManager[None]:
        """The stock one keeps all output in memory."""
        return contextlib.nullcontext()

    def _open(self, *arguments: Any, **options: Any) -> Any:
        file = open(*arguments, **options)  # noqa: SIM115
        self._opened.add(file)
        return file

    def _flush_files(self) -> None:
        """A script's end would have written out the files that it never closed."""
        for value in [*self._opened, *self.user_ns.values()]:
            if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(OSError, ValueError):
                    value.flush()


def _start_shell() -> KernelShell:
    settings = Config()
    settings.HistoryManager.enabled = False  # its database and its thread
    shell: KernelShell = KernelShell.instance(
        config=settings,
        ipython_dir=tempfile.mkdtemp(prefix=".ipython-"),
        compiler_class=_Compiler,
        displayhook_class=display.LastExpression,
        display_pub_class=display.Publisher,
        cache_size=3,  # the fewest results that keep `_`, since each may be a large table
        colors="nocolor",
    )
    shell.input_transformer_manager.cleanup_transforms[:] = [leading_empty_lines]
    shell.display_formatter = display.formatter_for(shell)
    warnings.filterwarnings("ignore", "To exit: use 'exit'")
    return shell


def _refresh_surroundings(changed: dict[str, str]) -> None:
    """What has changed around the kernel since its last cell, as a new process would find it."""
    os.environ.update(changed)
    if changed and "urllib.request" in sys.modules:
        sys.modules["urllib.request"].install_opener(None)  # which remembers the proxy
    sitecustomize.extend_path(is_block=True)
    importlib.invalidate_caches()
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(getattr(sys, name), "closed", False):  # by a cell; its descriptor stays open
            raw = io.FileIO(descriptor, "w", closefd=False)
            reopened = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
            setattr(sys, name, reopened)


def _on_interrupt(handler: Any) -> None:
    for number in (signal.SIGINT, SECOND_INTERRUPT):
        signal.signal(number, handler)


def _run_interruptibly(shell: KernelShell, script: str) -> int:
    try:
        _on_interrupt(signal.default_int_handler)
        exit_code = shell.run_block(script)
        _on_interrupt(_do_nothing)
    except KeyboardInterrupt:
        _on_interrupt(_do_nothing)
        return _INTERRUPTED
    return exit_code


def _do_nothing(*_: object) -> None:
    """Unlike SIG_IGN, this is not inherited by the programs that a thread starts."""


def _move_away(descriptor: int) -> int:
    """To a number that a block is unlikely to close or reuse, and that no program inherits."""
    moved = os.dup2(descriptor, 1000 + descriptor, inheritable=False)
    os.close(descriptor)
    return moved


def _find_shell() -> str:
    """A folder that a block can write must not supply it."""
    trusted = [folder for folder in os.get_exec_path() if folder.startswith(("/usr/", "/bin"))]
    return shutil.which("bash", path=":".join(trusted)) or "/bin/sh"


_SHELL = _find_shell()


def main() -> None:
    _on_interrupt(_do_nothing)
    cells, answers = _move_away(GATE), _move_away(ANSWERS)
    sys.argv[:] = [""]
    os.environ.setdefault("COLUMNS", "240")  # within 80, pandas leaves out most of a table
    shell, kernel, given = _start_shell(), os.getpid(), dict(os.environ)
    gc.freeze()  # IPython's own objects last, so no collection need look at them
    gc.enable()
    with open(cells, "rb") as lines:
        for line in lines:
            script, environment = ast.literal_eval(line.decode())
            _refresh_surroundings(dict(environment.items() - given.items()))
            given.update(environment)
            shell.parsed = False
            exit_code = _run_interruptibly(shell, script)
            if os.getpid() != kernel:  # the cell forked, and this is its child
                os._exit(exit_code)
            os.write(answers, json.dumps({"exit_code": exit_code, "parsed": shell.parsed}).encode())
