"""The system's own viewer of images."""

import asyncio
import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sandtower.core.errors import SandtowerError

_PREFIX = "sandtower-view-"
_FILES_KEPT = 20
_PATIENCE = 2.0  # seconds for a failure to show. Some openers stay for as long as their window.


class ImageViewer:
    """Hands PNGs to the viewer, from a private folder that goes when the console closes."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._numbers = itertools.count(1)
        self._openers: list[subprocess.Popen[bytes]] = []

    async def show(self, opener: str, png: bytes) -> None:
        try:
            if not (self._folder and self._folder.is_dir()):  # The system clears out old files.
                self._folder = _new_folder()
            number = next(self._numbers)
            path = self._folder / f"image-{number}.png"
            await asyncio.to_thread(path.write_bytes, png)
            (self._folder / f"image-{number - _FILES_KEPT}.png").unlink(missing_ok=True)
            status = await asyncio.to_thread(self._run, opener, path)
        except OSError as error:
            raise SandtowerError(f"The viewer could not be given it: {error.strerror}.") from error
        if status:
            raise SandtowerError(f"{Path(opener).name} could not open it, and exited {status}.")

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, opener: str, path: Path) -> int | None:
        process = subprocess.Popen(
            [opener, path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that it cannot reach the terminal, and outlives it
        )
        self._openers = [one for one in (*self._openers, process) if one.poll() is None]
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_PATIENCE)
        return process.returncode


def find_opener() -> str:
    """The program that opens a file on the operator's own screen. Raises if there is none."""
    if sys.platform == "darwin":
        name, has_screen = "open", not os.environ.get("SSH_CONNECTION")
    else:
        # With no display, xdg-open would look for a browser to run in the terminal.
        name, has_screen = "xdg-open", any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if not has_screen:
        raise SandtowerError("There is no desktop here to open a viewer on, as over ssh.")
    if opener := shutil.which(name):
        return opener
    raise SandtowerError(f"There is no viewer, since {name} is not installed.")


def _new_folder() -> Path:
    """A console whose terminal was closed had no chance to remove its own, so that goes now."""
    for old in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*-*"):
        with contextlib.suppress(OSError, ValueError, OverflowError):
            pid = int(old.name.removeprefix(_PREFIX).partition("-")[0])
            if old.lstat().st_uid == os.getuid() and _has_ended(pid):
                shutil.rmtree(old)
    return Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-"))


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False
