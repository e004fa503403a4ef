"""The console's entry point."""

import os
import signal
import sys
import traceback

from sandtower.core.text import visible
from sandtower.settings.home import Home


def run_console(
    home: Home, *, read_only: bool = False, select: str | None = None, tour: bool = False
) -> int:
    # Textual reads this on import. At its own 60 frames a second, a key can wait 17 ms for one.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    # Textual would believe these over the terminal, and never follow a resize.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    from sandtower.ui.app import Console

    # A console has nothing to save, and a dead terminal cannot be written to or restored.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    console = Console(home, read_only=read_only, select=select, tour=tour)
    console.run()
    if console.crash:
        print(crash_report(console.crash), file=sys.stderr)
        return 1
    if console.return_value:
        print(visible(console.return_value), file=sys.stderr)
    return console.return_code or 0


def crash_report(error: BaseException) -> str:
    """Where it happened, without the locals or the message, either of which may hold a secret."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    where = f"{frames}{type(error).__name__}"
    if os.environ.get("SANDTOWER_DEBUG"):
        where += f": {error}"
    return visible(
        f"{where}\nThe console crashed, which is a bug. Tasks go on: `sandtower` opens it again."
    )
