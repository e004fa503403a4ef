"""This user's own folder on the machine, for locks and sockets that no one home can hold."""

import os
import stat
from pathlib import Path

from sandtower.core.errors import SandtowerError


def private_folder() -> Path:
    # Not TMPDIR: every command must find the same socket, whatever its environment.
    folder = Path(f"/tmp/sandtower-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise SandtowerError(
            f"{folder} is not a private folder of yours. Remove it, or shorten SANDTOWER_HOME.",
            "home",
        )
    return folder
