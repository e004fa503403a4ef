"""What an exec runs. It hands its stdin and stdout to the porter, and waits until that lets go."""

from __future__ import annotations

import os
import time

from sandtower.sandbox.backends.kubernetes.guest import mail
from sandtower.sandbox.backends.kubernetes.guest.names import DOOR_SOCKET


def main(caller: str, programs: dict[str, str]) -> None:
    """Each container waits for its program's file, so the first caller starts them."""
    for path, source in programs.items():
        if not os.path.exists(path):
            with open(f"{path}.{os.getpid()}", "w", encoding="utf-8") as file:
                file.write(source)
            os.chmod(file.name, 0o644)
            os.rename(file.name, path)
    porter = mail.mailbox()
    while porter.connect_ex(DOOR_SOCKET):
        time.sleep(0.01)
    mail.post(porter, caller, (0, 1))
    mail.collect(porter)
